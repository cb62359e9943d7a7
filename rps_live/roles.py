"""Makes the built-in roles from a user's arguments, for the commands and for `play`."""

from collections.abc import Collection, Iterable

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from rps_core.errors import BadInput
from rps_core.messages import RoleName
from rps_core.role import Role
from rps_core.rules import INTERPRETATIONS
from rps_core.text import parse_rate, parse_round, printable
from simulator.pace import Pace


def make_consumers(without: Collection[RoleName] = (), qos: object = None) -> list[Role]:
    """Return both scorers and the reporter, except those that the user runs elsewhere."""
    roles = [*(Scorer(each, qos=parse_qos(qos)) for each in INTERPRETATIONS), Reporter()]
    return [role for role in roles if role.title not in without]


def parse_roles(without: Iterable[str]) -> list[RoleName]:
    known: list[RoleName] = [*INTERPRETATIONS, "reporter"]
    named = {without} if isinstance(without, str) else set(map(str, without))
    if unknown := named.difference(known):
        raise BadInput(f"bad role '{printable(min(unknown))}': expected move, outcome or reporter")
    return [role for role in known if role in named]


def parse_qos(value: object) -> int | None:
    if value is not None and str(value) not in ("0", "1"):
        raise BadInput(f"bad QoS '{printable(str(value))}': expected 0 or 1")
    return None if value is None else int(str(value))


def parse_pace(rate: object, paused: bool, skip_to: object) -> Pace:
    return Pace(parse_rate(str(rate)), paused, 0 if skip_to is None else parse_round(str(skip_to)))
