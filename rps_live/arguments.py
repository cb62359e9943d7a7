"""Checks the arguments that the commands and the Python API share, so both give the same errors.

Each function raises `BadInput` for a value that cannot be used.
"""

import math
from collections.abc import Collection, Iterable
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rps_consumers.reporter import Reporter
from rps_consumers.scorer import Scorer
from rps_core.errors import BadInput
from rps_core.mqtt.settings import Broker, Settings
from rps_core.protocol.messages import SLOWEST_RATE, Position, Rate, RoleName
from rps_core.protocol.role import Role
from rps_core.protocol.rules import INTERPRETATIONS
from rps_core.text import printable
from rps_simulator.pace import Pace


def parse_settings(broker: Broker | str, name: str, prefix: str) -> Settings:
    """Return the `Settings` for one tournament. The broker is a URL or a `Broker`."""
    for label, value in {"name": name, "prefix": prefix}.items():
        if not isinstance(value, str):
            raise BadInput(f"bad {label} {value!r}: expected a string")
    return Settings(broker if isinstance(broker, Broker) else Broker(str(broker)), name, prefix)


def check_timeout(seconds: float | None) -> float:
    """Return the timeout in seconds. None means no limit, and becomes infinity."""
    if seconds is None:
        return math.inf
    if not (isinstance(seconds, int | float) and seconds > 0):
        shown = f"{seconds:g}" if isinstance(seconds, float) else printable(str(seconds))
        raise BadInput(f"bad timeout '{shown}': expected a number of seconds above 0")
    return seconds


def make_consumers(without: Collection[RoleName] = (), qos: object = None) -> list[Role]:
    """Return both scorers and the reporter, except those that the user runs elsewhere."""
    roles = [*(Scorer(each, qos=parse_qos(qos)) for each in INTERPRETATIONS), Reporter()]
    return [role for role in roles if role.title not in without]


def parse_roles(without: Iterable[str]) -> list[RoleName]:
    """Return the roles that `without` names, each once and in a fixed order."""
    known: list[RoleName] = [*INTERPRETATIONS, "reporter"]
    named = {without} if isinstance(without, str) else set(map(str, without))
    if unknown := named.difference(known):
        raise BadInput(f"bad role '{printable(min(unknown))}': expected move, outcome or reporter")
    return [role for role in known if role in named]


def parse_qos(value: object) -> int | None:
    """Return 0 or 1, or None if the user leaves the choice to the link."""
    if value is not None and str(value) not in ("0", "1"):
        raise BadInput(f"bad QoS '{printable(str(value))}': expected 0 or 1")
    return None if value is None else int(str(value))


def parse_pace(rate: object, paused: bool, skip_to: object) -> Pace:
    """Return the `Pace` at which a run starts."""
    checked_rate = parse_rate(str(rate))
    skip_to_round = 0 if skip_to is None else parse_round(str(skip_to))
    return Pace(checked_rate, paused, skip_to_round)


def parse_rate(text: str) -> Rate:
    rate: Rate = _parse(Rate, text, "rate", f"rounds a second, from {SLOWEST_RATE} up, or max")
    return rate


def parse_round(text: str) -> int:
    return int(_parse(Position, text, "round", "a whole number from 1 up"))


def _parse(kind: Any, text: str, what: str, expected: str) -> Any:
    """Convert the text to the pydantic type `kind`. `what` and `expected` go into the error."""
    try:
        return TypeAdapter(kind).validate_python(text.lower())
    except ValidationError:
        raise BadInput(f"bad {what} '{printable(text)}': expected {expected}") from None
