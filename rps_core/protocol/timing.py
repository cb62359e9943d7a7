"""The protocol's intervals and limits, on which all roles must agree, and the timeout."""

import math

from rps_core.errors import NoConnection, RpsError, Unfinished
from rps_core.protocol.role import CONNECTING, Connection

HEARTBEAT = 0.5  # seconds between a producer's states
SILENCE = 3 * HEARTBEAT  # seconds without a heartbeat after which a producer is presumed dead
WINDOW = 500  # rounds in flight to the slower scorer; half of what common brokers queue per client
EACH_ROUND_UP_TO = 100  # rounds a second; above this, one score update covers several rounds
DEFAULT_TIMEOUT = 30.0  # seconds without progress before a producer or a reader gives up
LONGEST_STEP = 2 * HEARTBEAT  # seconds; a role that uses a timeout ticks more often than this


class Timeout:
    """Counts the seconds without progress, for every role that can give up."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.stalled = 0.0  # seconds since the last progress
        self.link = CONNECTING
        self._counted_at = math.inf
        self._connected_at, self._is_flapping = -math.inf, False

    @property
    def left(self) -> float:
        return self.seconds - self.stalled

    @property
    def expired(self) -> bool:
        return self.left <= 0

    def on_connection(self, link: Connection, now: float) -> None:
        """The timeout begins again on reconnecting, unless the broker just keeps hanging up."""
        if link.up:
            self._connected_at = now
            if not self._is_flapping:
                self.reset()
                self.pause()
        elif self.link.up:
            self._is_flapping = now - self._connected_at < HEARTBEAT
        self.link = link

    def count(self, now: float) -> None:
        """Add the time since the last call. Time that the process spent suspended is left out."""
        self.stalled += min(max(0.0, now - self._counted_at), LONGEST_STEP)
        self._counted_at = now

    def pause(self) -> None:
        """Leave out the time until the next `count`."""
        self._counted_at = math.inf

    def reset(self) -> None:
        self.stalled = 0.0

    def error(self, cause: str, kind: type[RpsError] = Unfinished) -> RpsError:
        """The error for giving up. While the link is down, that is the only cause that is known."""
        message = f"gave up after {self.seconds:g} s: {self.link.reason or cause}"
        return kind(message) if self.link.up else NoConnection(message)
