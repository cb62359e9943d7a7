"""The protocol's intervals and limits, on which all roles must agree, and the timeout."""

import math

from rps_core.errors import NoConnection, RpsError, Unfinished
from rps_core.protocol.role import CONNECTING, Connection

HEARTBEAT = 0.5  # seconds between a producer's states
SILENCE = 3 * HEARTBEAT  # seconds without a heartbeat after which a producer is presumed dead
WINDOW = 500  # rounds in flight to the slower scorer; half of what common brokers queue per client
EACH_ROUND_UP_TO = 100  # rounds a second; above this, one score update covers several rounds
DEFAULT_TIMEOUT = 30.0  # seconds without progress before a producer or a reader gives up
# The most seconds that one call of `Timeout.count` adds. A role ticks more often than this, so a
# longer gap is taken for time in which the process was suspended.
LONGEST_STEP = 2 * HEARTBEAT


class Timeout:
    """Counts the seconds without progress, for every role that can give up."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.stalled = 0.0  # seconds since the last progress
        self.link = CONNECTING  # the latest `Connection` event
        self._counted_at = math.inf  # infinite before the first count, and while paused
        self._connected_at = -math.inf
        self._is_flapping = False  # whether the last connection was lost within one heartbeat

    @property
    def left(self) -> float:
        """The seconds until it expires, if there is no progress."""
        return self.seconds - self.stalled

    @property
    def expired(self) -> bool:
        return self.left <= 0

    def on_connection(self, link: Connection, now: float) -> None:
        """Record that the link is up or down, and restart the timeout when it comes up.

        It does not restart after a very short connection. Otherwise a broker that accepts each
        connection and then hangs up would keep the role waiting for ever.
        """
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
        passed = max(0.0, now - self._counted_at)
        self.stalled += min(passed, LONGEST_STEP)
        self._counted_at = now

    def pause(self) -> None:
        """Leave out the time until the next `count`."""
        self._counted_at = math.inf

    def reset(self) -> None:
        """Start counting from zero. Call it whenever there is progress."""
        self.stalled = 0.0

    def error(self, cause: str, kind: type[RpsError] = Unfinished) -> RpsError:
        """Return the error to give up with: a `kind` that names the `cause`.

        While the link is down, it is a `NoConnection` with the link's reason instead, since no
        other cause can be known then.
        """
        message = f"gave up after {self.seconds:g} s: {self.link.reason or cause}"
        return kind(message) if self.link.up else NoConnection(message)
