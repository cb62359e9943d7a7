"""The Python API: follow a tournament's updates, through any number of reconnections."""

import math
import time
from collections.abc import AsyncIterator
from typing import Self

from consumers.standing import VIEWED, Standing
from rps_core.errors import NoConnection, Unfinished
from rps_core.junk import Junk
from rps_core.link import Link
from rps_core.messages import Control, Result, Score, State
from rps_core.role import Connection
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
        self.connection = Connection(status="offline", reason="connecting to the broker")
        self._link = Link(settings, VIEWED, Junk())
        self._timeout = timeout
        self._updates = self._follow()

    async def __aenter__(self) -> Self:
        await self._link.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._link.__aexit__()

    def __aiter__(self) -> AsyncIterator[Update]:
        return self._updates

    def send(self, control: Control) -> None:
        """Publish a control once, if connected."""
        self._link.send([Envelope(self.name, "control", control)])

    async def _follow(self) -> AsyncIterator[Update]:
        shown: list[Update] = []
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            for event in await self._link.receive(until=deadline):
                if isinstance(event, Envelope):
                    self.standing.apply(event)
                    if event.stored:
                        continue  # the whole replay is shown at once, when the link says it is up
                    if isinstance(event.message, State | Score):
                        deadline = time.monotonic() + self._timeout
                elif event != self.connection:
                    self.connection = event
                    yield event
                before, shown = shown, self._current()
                for update in shown:
                    if update not in before:
                        yield update
        after = f"gave up after {self._timeout:g} s"
        if not self.connection.up:
            raise NoConnection(f"{after}: {self.connection.reason}")
        raise Unfinished(f"{after}: nothing is playing under the name '{self.name}'")

    def _current(self) -> list[Update]:
        """The standing as updates. A final state comes last, so that a reader can stop at it."""
        state = self.standing.state
        rest = [*map(self.standing.score, INTERPRETATIONS), self.standing.result]
        return [
            each for each in ([*rest, state] if state and state.final else [state, *rest]) if each
        ]
