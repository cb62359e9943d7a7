"""A viewer of one tournament on a link of its own, which runs only while its owner waits."""

import time
from collections import deque

from rps_core.errors import NoConnection, Unfinished
from rps_core.messages import Score, State
from rps_core.role import Event
from rps_core.settings import Broker, Settings
from rps_core.shell import link_for
from rps_core.timing import HEARTBEAT
from rps_core.topics import Envelope
from rps_live.viewer import Viewer


class Session:
    def __init__(
        self, viewer: Viewer, broker: Broker | str, name: str, prefix: str, timeout: float
    ) -> None:
        settings = Settings(Broker(broker) if isinstance(broker, str) else broker, name, prefix)
        self.viewer, self.link = viewer, link_for(viewer, settings)
        self.standing = viewer.look_up(name, time.monotonic())
        self.idle = 0.0  # seconds spent waiting since the last sign of life
        self._name, self._timeout = name, timeout
        self._events: deque[Event] = deque()

    async def step(self) -> None:
        """Take one event, or wait a moment for some. Cancelling the wait loses none."""
        viewer, link, now = self.viewer, self.link, time.monotonic()
        if self._events:
            event = self._events.popleft()
            link.send(viewer.receive(event, now))
            match event:
                case Envelope(message=State() | Score(), stored=False):
                    self.idle = 0.0
        elif self.idle >= self._timeout:
            self._give_up()
        else:
            try:
                self._events += await link.receive(min(viewer.wake_at, now + HEARTBEAT))
            finally:
                self.idle += min(time.monotonic() - now, 2 * HEARTBEAT)  # frozen is not waiting
        if not self._events:
            link.send(viewer.tick(time.monotonic()))
            link.waiters.notify()

    def _give_up(self) -> None:
        after = f"gave up after {self._timeout:g} s"
        if not self.viewer.connection.up:
            raise NoConnection(f"{after}: {self.viewer.connection.reason}")
        raise Unfinished(f"{after}: nothing is playing under the name '{self._name}'")
