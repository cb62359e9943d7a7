"""Checks the arguments that the commands and the Python API share, for the same errors in both."""

import math

from rps_core.errors import BadInput
from rps_core.settings import Broker, Settings
from rps_core.text import printable


def parse_settings(broker: Broker | str, name: str, prefix: str) -> Settings:
    for label, value in {"name": name, "prefix": prefix}.items():
        if not isinstance(value, str):
            raise BadInput(f"bad {label} {value!r}: expected a string")
    return Settings(broker if isinstance(broker, Broker) else Broker(str(broker)), name, prefix)


def check_timeout(seconds: float | None) -> float:
    if seconds is None:
        return math.inf
    if not (isinstance(seconds, int | float) and seconds > 0):
        shown = f"{seconds:g}" if isinstance(seconds, float) else printable(str(seconds))
        raise BadInput(f"bad timeout '{shown}': expected a number of seconds above 0")
    return seconds


def parse_reader_timeout(seconds: float | None) -> float:
    return 0.0 if seconds == 0 else check_timeout(seconds)
