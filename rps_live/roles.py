"""Makes the built-in consumers, for the commands and for `play`."""

from collections.abc import Collection, Iterable
from typing import Literal

from rps_core.errors import BadInput
from rps_core.messages import RoleName
from rps_core.role import Role
from rps_core.rules import INTERPRETATIONS
from rps_core.text import printable


def parse_roles(without: Iterable[str]) -> list[RoleName]:
    known: list[RoleName] = [*INTERPRETATIONS, "reporter"]
    named = {without} if isinstance(without, str) else set(map(str, without))
    if unknown := named.difference(known):
        raise BadInput(f"bad role '{printable(min(unknown))}': expected move, outcome or reporter")
    return [role for role in known if role in named]


def make_consumers(
    without: Collection[RoleName] = (), qos: Literal[0, 1] | None = None
) -> list[Role]:
    """Return both scorers and the reporter, except those that the user runs elsewhere."""
    from consumers.reporter import Reporter
    from consumers.scorer import Scorer

    roles = [*(Scorer(each, qos=qos) for each in INTERPRETATIONS), Reporter()]
    return [role for role in roles if role.title not in without]
