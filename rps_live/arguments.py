"""Checks the arguments that the commands and the Python API share, for the same errors in both."""

import math
from typing import TYPE_CHECKING, Literal

from rps_core.errors import BadInput
from rps_core.settings import Broker, Settings
from rps_core.text import parse_rate, parse_round, printable

if TYPE_CHECKING:
    from simulator.pace import Pace


def parse_settings(broker: Broker | str, name: str, prefix: str) -> Settings:
    for label, value in {"name": name, "prefix": prefix}.items():
        if not isinstance(value, str):
            raise BadInput(f"bad {label} {value!r}: expected a string")
    return Settings(broker if isinstance(broker, Broker) else Broker(str(broker)), name, prefix)


def parse_pace(rate: object, paused: bool, skip_to: object) -> "Pace":
    from simulator.pace import Pace

    return Pace(parse_rate(str(rate)), paused, 0 if skip_to is None else parse_round(str(skip_to)))


def check_timeout(seconds: float | None) -> float:
    if seconds is None:
        return math.inf
    if not (isinstance(seconds, int | float) and seconds > 0):
        shown = f"{seconds:g}" if isinstance(seconds, float) else printable(str(seconds))
        raise BadInput(f"bad timeout '{shown}': expected a number of seconds above 0")
    return seconds


def parse_reader_timeout(seconds: float | None) -> float:
    return 0.0 if seconds == 0 else check_timeout(seconds)


def parse_qos(value: object) -> Literal[0, 1] | None:
    if value is None:
        return None
    if str(value) not in ("0", "1"):
        raise BadInput(f"bad QoS '{printable(str(value))}': expected 0 or 1")
    return 1 if str(value) == "1" else 0
