"""Text for and from people: escaping it for a terminal, parsing values, and shared wording."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from rps_core.errors import BadInput
from rps_core.messages import SLOWEST_RATE, Position, Rate


def printable(text: str, limit: int = 300) -> str:
    """Escape the control characters in `text`, and cut it off after `limit` characters."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:limit])
    return shown + "..." if len(text) > limit else shown


def count_of(number: int, noun: str) -> str:
    """As in "1 round" and "2,500 rounds"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def parse_rate(text: str) -> Rate:
    rate: Rate = _parse(Rate, text, "rate", f"rounds a second, from {SLOWEST_RATE} up, or max")
    return rate


def parse_round(text: str) -> int:
    return int(_parse(Position, text, "round", "a whole number from 1 up"))


def _parse(kind: Any, text: str, what: str, expected: str) -> Any:
    try:
        return TypeAdapter(kind).validate_python(text.lower())
    except ValidationError:
        raise BadInput(f"bad {what} '{printable(text)}': expected {expected}") from None
