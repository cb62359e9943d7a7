"""The Python API: follow a tournament's updates, through any number of reconnections."""

import math
import time
from collections import deque
from typing import Self

from consumers.standing import VIEWED, Standing
from rps_core.errors import NoConnection, Unfinished
from rps_core.junk import Junk
from rps_core.link import Link
from rps_core.messages import Control, Result, Score, State
from rps_core.role import CONNECTING, SILENCE, Connection, Event
from rps_core.rules import INTERPRETATIONS
from rps_core.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker, Settings
from rps_core.topics import Envelope

__all__ = ["Broker", "Connection", "Result", "Score", "State", "Subscriber", "Update"]

Update = State | Score | Result | Connection


class Subscriber:
    """Open it with `async with`, then read it with `async for`.

    It starts with the current standing. Within a run, each interpretation's rounds only rise, and
    the result comes once. With a `timeout`, that many seconds without a live message raise.
    """

    def __init__(
        self,
        broker: Broker | str = DEFAULT_BROKER,
        name: str = DEFAULT_NAME,
        prefix: str = DEFAULT_PREFIX,
        timeout: float = math.inf,
    ) -> None:
        settings = Settings(Broker(broker) if isinstance(broker, str) else broker, name, prefix)
        self.name = name
        self.standing = Standing()
        self.connection = CONNECTING
        self._link = Link(settings, VIEWED, Junk())
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._events: deque[Event] = deque()
        self._updates: deque[Update] = deque()
        self._shown: list[Update] = []

    async def __aenter__(self) -> Self:
        await self._link.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._link.__aexit__()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        """The next update. Cancelling the wait, as a timeout around it does, loses none."""
        while not self._updates:
            if self._events:
                self._take(self._events.popleft())
            else:
                until = min(self._deadline, time.monotonic() + SILENCE)
                self._events += await self._link.receive(until)
                if not self._events:
                    self._after_silence()
        return self._updates.popleft()

    def send(self, control: Control) -> None:
        """Publish a control once, if connected."""
        self._link.send([Envelope(self.name, "control", control)])

    def _after_silence(self) -> None:
        if time.monotonic() >= self._deadline:
            after = f"gave up after {self._timeout:g} s"
            if not self.connection.up:
                raise NoConnection(f"{after}: {self.connection.reason}")
            raise Unfinished(f"{after}: nothing is playing under the name '{self.name}'")
        if self.standing.ending_is_missing:
            self._link.replay()

    def _take(self, event: Event) -> None:
        if isinstance(event, Envelope):
            self.standing.apply(event)
            if not self.connection.up:
                return  # the whole replay is shown at once, when the link says that it is up
            if isinstance(event.message, State | Score) and not event.stored:
                self._deadline = time.monotonic() + self._timeout
        elif event != self.connection:
            self.connection = event
            self._updates.append(event)
        before, self._shown = self._shown, self._current()
        self._updates += [update for update in self._shown if update not in before]

    def _current(self) -> list[Update]:
        scores = map(self.standing.score, INTERPRETATIONS)
        return [each for each in (self.standing.state, *scores, self.standing.result) if each]
