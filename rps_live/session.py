"""A viewer of one tournament on a link of its own, driven one event at a time by its owner."""

import math
import time
from collections import deque

from rps_core.errors import BadInput, NoConnection, Unfinished
from rps_core.role import Event
from rps_core.settings import Broker, Settings
from rps_core.shell import link_for
from rps_core.text import gave_up
from rps_core.timing import HEARTBEAT
from rps_live.viewer import Viewer


class Session:
    """The viewer advances only inside `step`, so a slow owner gets backpressure, not a backlog."""

    def __init__(
        self, viewer: Viewer, broker: Broker | str, name: str, prefix: str, timeout: float | None
    ) -> None:
        if timeout is not None and not timeout >= 0:
            raise BadInput(f"bad timeout {timeout}: expected a number of seconds, or None")
        settings = Settings(Broker(broker) if isinstance(broker, str) else broker, name, prefix)
        self.viewer, self.link = viewer, link_for(viewer, settings)
        self.view = viewer.look_up(name, time.monotonic())
        self.idle = 0.0  # seconds spent waiting since the last sign of life
        self.timeout = math.inf if timeout is None else timeout
        self._name = name
        self._events: deque[Event] = deque()

    async def step(self) -> None:
        """Process one event, or wait a moment for some. Cancelling the wait loses none."""
        viewer, link, now = self.viewer, self.link, time.monotonic()
        if self._events:
            event = self._events.popleft()
            link.send(viewer.receive(event, now))
            if viewer.is_sign_of_life(event):
                self.idle = 0.0
        elif self.idle >= self.timeout:
            self._give_up()
        else:
            try:
                self._events += await link.receive(min(viewer.wake_at, now + HEARTBEAT))
            finally:
                # Time spent suspended does not count toward the timeout.
                self.idle += min(time.monotonic() - now, 2 * HEARTBEAT)
        if not self._events:
            link.send(viewer.tick(time.monotonic()))
            link.waiters.notify()

    def _give_up(self) -> None:
        if not self.viewer.connection.up:
            raise NoConnection(gave_up(self.timeout, self.viewer.connection.reason))
        raise Unfinished(gave_up(self.timeout, f"nothing is playing under the name '{self._name}'"))
