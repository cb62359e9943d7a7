"""The events that wait for a role, with backpressure when the role is slow to take them."""

import asyncio
import time
from collections.abc import Callable

from rps_core.protocol.role import Event

LIMIT = 10_000  # events; at this many, the link stops reading until the role takes them
LONGEST_WAIT = 3600.0  # seconds; it stands in for infinity, for which no timer can be set


class Inbox:
    """It never drops an event. When it is full, it has the connection stop reading its socket."""

    def __init__(self, on_full: Callable[[], None], on_room: Callable[[], None]) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()
        self.is_closed = False  # once the role is leaving, it needs no more events
        self._on_full, self._on_room = on_full, on_room
        self._events: list[Event] = []
        self._woken = asyncio.Event()

    def put(self, event: Event) -> None:
        if self.is_closed:
            return
        if not self._events:
            self.wake()
        self._events.append(event)
        if len(self._events) >= LIMIT:
            self.has_room.clear()
            self._on_full()

    async def wait(self, until: float) -> None:
        """Wait for an event, for a call of `wake`, or until that monotonic time."""
        if not self._events:
            delay = min(until - time.monotonic(), LONGEST_WAIT)
            timer = asyncio.get_running_loop().call_later(max(delay, 0), self.wake)
            try:
                await self._woken.wait()
            finally:
                timer.cancel()

    def wake(self) -> None:
        self._woken.set()

    def take(self) -> list[Event]:
        """Return all the events, and make room for more."""
        self._woken.clear()
        events, self._events = self._events, []
        if not self.has_room.is_set():
            self.has_room.set()
            self._on_room()
        return events
