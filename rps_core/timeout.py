"""The timeout of every role that can give up: it counts the seconds without progress."""

import math

from rps_core.errors import NoConnection, RpsError, Unfinished
from rps_core.role import Connection
from rps_core.timing import HEARTBEAT

LONGEST_STEP = 2 * HEARTBEAT  # seconds; a role that uses a timeout ticks more often than this


class Timeout:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.stalled = 0.0  # seconds since the last progress
        self._counted_at = math.inf

    @property
    def left(self) -> float:
        return self.seconds - self.stalled

    @property
    def expired(self) -> bool:
        return self.left <= 0

    def count(self, now: float) -> None:
        """Add the time since the last call. Time that the process spent suspended is left out."""
        self.stalled += min(max(0.0, now - self._counted_at), LONGEST_STEP)
        self._counted_at = now

    def pause(self) -> None:
        """Leave out the time until the next `count`."""
        self._counted_at = math.inf

    def reset(self) -> None:
        self.stalled = 0.0

    def error(self, link: Connection, cause: str, kind: type[RpsError] = Unfinished) -> RpsError:
        """The error for giving up. While the link is down, that is the only cause that is known."""
        message = f"gave up after {self.seconds:g} s: {link.reason or cause}"
        return kind(message) if link.up else NoConnection(message)
