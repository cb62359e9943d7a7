"""Makes the built-in roles from a user's arguments, for the commands and for `play`."""

import io
import os
import re
from collections.abc import Collection, Iterable

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from rps_core.errors import BadInput
from rps_core.messages import RoleName
from rps_core.role import Role
from rps_core.rules import INTERPRETATIONS
from rps_core.text import parse_rate, parse_round, printable
from simulator import reader
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.parser.source import SIZE_LIMIT

ROUND = re.compile("[ABC] [XYZ]")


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


def load_guide(guide: object) -> Guide:
    """Read a guide that a Python program gave as a path, or as lines."""
    is_text = isinstance(guide, str) and ("\n" in guide or ROUND.fullmatch(guide))
    if is_text and not os.path.exists(str(guide)):
        raise BadInput("bad guide: a string is a path; for a guide's text, pass text.splitlines()")
    if isinstance(guide, str | os.PathLike):
        return reader.load(os.fspath(guide))
    if isinstance(guide, bytes) or not isinstance(guide, Iterable):
        raise BadInput(f"bad guide: expected a path or a list of lines, not {type(guide).__name__}")
    text = io.BytesIO()
    for number, line in enumerate(guide, 1):
        if not isinstance(line, str):
            raise BadInput(f"guide: line {number}: expected a string, not {type(line).__name__}")
        text.write(line.rstrip("\r\n").encode(errors="surrogatepass") + b"\n")
        if text.tell() > SIZE_LIMIT:
            break  # the reader refuses it
    text.seek(0)
    return reader.read(text, "guide")
