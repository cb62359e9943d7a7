"""Follows a tournament's updates, through any number of reconnections."""

import math
import time
from collections import deque
from typing import Self

from rps_core.messages import Control, Result, Score, State
from rps_core.role import CONNECTING, Connection
from rps_core.rules import INTERPRETATIONS
from rps_core.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker
from rps_core.topics import Envelope
from rps_live.pending_control import PendingControl
from rps_live.session import Session
from rps_live.viewer import Viewer

Update = State | Score | Result | Connection


class Subscriber:
    """Open it with `async with`, then read it with `async for`.

    It starts with the current standing. Within a run, each interpretation's rounds only rise, and
    the result comes once. With a `timeout`, that many seconds without a live message raise. With
    `new`, it passes over a run that is over when it opens.
    """

    def __init__(
        self,
        broker: Broker | str = DEFAULT_BROKER,
        name: str = DEFAULT_NAME,
        prefix: str = DEFAULT_PREFIX,
        timeout: float = math.inf,
        *,
        new: bool = False,
    ) -> None:
        self._session = Session(Viewer(name, new=new), broker, name, prefix, timeout)
        self.name = name
        self.standing = self._session.standing
        self.connection = CONNECTING
        self._new = new
        self._updates: deque[Update] = deque()
        self._shown: list[Update] = []

    async def __aenter__(self) -> Self:
        await self._session.link.__aenter__()
        try:
            while self._new and not self.connection.up:  # or a run begun next could count as old
                await self._step()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.link.__aexit__()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        """The next update. Cancelling the wait, as a timeout around it does, loses none."""
        while not self._updates:
            await self._step()
        return self._updates.popleft()

    def send(self, control: Control) -> None:
        """Publish a control once, if connected."""
        self._session.link.send([Envelope(self.name, "control", control)])

    def order(self, control: Control) -> PendingControl:
        """Have a control confirmed. That proceeds while the updates are being read."""
        order = PendingControl(self.name, control, time.monotonic())
        self._session.viewer.pending_controls.append(order)
        self._session.link.wake()
        return order

    async def _step(self) -> None:
        await self._session.step()
        if self._session.viewer.connection != self.connection:
            self.connection = self._session.viewer.connection
            self._updates.append(self.connection)
        # A replay is shown whole, when the link says that it is up.
        if self.connection.up and not self.standing.stale:
            standing, before = self.standing, self._shown
            current = standing.state, *map(standing.score, INTERPRETATIONS), standing.result
            self._shown = [each for each in current if each]
            self._updates += [update for update in self._shown if update not in before]
