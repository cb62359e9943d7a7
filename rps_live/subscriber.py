"""Follows a tournament's updates, through any number of reconnections."""

import asyncio
import math
import time
from collections import deque
from contextlib import suppress
from typing import Self

from rps_core.errors import BadInput, NoConnection
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker
from rps_core.mqtt.shell import drive
from rps_core.protocol.messages import Control, Result, Score, State
from rps_core.protocol.role import CONNECTING, Connection
from rps_core.protocol.rules import INTERPRETATIONS
from rps_core.protocol.topics import Envelope
from rps_live.arguments import check_timeout, parse_settings
from rps_live.viewing.viewer import Viewer

SEND_WITHIN = 5.0  # seconds for which a control waits for a connection

Update = State | Score | Result | Connection


class Follower(Viewer):
    """Turns the changes in one tournament's view into a queue of updates.

    It is the role behind `Subscriber` and the terminal scoreboard. Drive it until `has_news`, then
    call `take`.
    """

    def __init__(self, name: str, new: bool = False, timeout: float = math.inf) -> None:
        super().__init__(name, new=new, timeout=timeout)
        self.tournament = name
        self.view = self.track(name, time.monotonic())
        self._updates: deque[Update] = deque()
        self._last_connection = CONNECTING
        self._latest: list[Update] = []  # the view's state, scores and result, as last queued

    def has_news(self) -> bool:
        """Queue whatever has changed, and return whether there is an update to take."""
        if self.connection != self._last_connection:
            self._last_connection = self.connection
            self._updates.append(self.connection)
        # Retained messages are queued together, once the link reports that all have arrived.
        if self.connection.up and not self.view.stale:
            view = self.view
            already_queued = self._latest
            current = [view.state, *map(view.score, INTERPRETATIONS), view.result]
            self._latest = [each for each in current if each]
            self._updates += [update for update in self._latest if update not in already_queued]
        return bool(self._updates)

    def take(self) -> Update:
        """Remove and return the oldest update. Call it only if `has_news`."""
        self.timeout.pause()  # the time that the caller spends on this update does not count
        return self._updates.popleft()


class Subscriber:
    """Follows one tournament. Open it with `async with`, then read it with `async for`.

        async with Subscriber("mqtt://127.0.0.1:1883", "cup") as tournament:
            async for update in tournament:
                print(update)

    It starts with the current state, scores and result. Within a run, each interpretation's rounds
    only rise, and the result comes once, after the producer's state has confirmed it. It advances
    only while it is read, so a slow reader causes backpressure and no backlog.

    Args:
        broker: A URL, or a `Broker` with a login.
        name, prefix: The tournament, whose topics are under PREFIX/NAME/.
        timeout: Seconds without a live message before a read gives up, or None for no limit.
        new: Skip a run that is already over when it opens.

    Raises:
        BadInput: An argument cannot be used.
        NoConnection: The broker stayed out of reach for `timeout`, or refused the login.
        Unfinished: Nothing was playing for `timeout`.
    """

    def __init__(
        self,
        broker: Broker | str = DEFAULT_BROKER,
        name: str = DEFAULT_NAME,
        prefix: str = DEFAULT_PREFIX,
        timeout: float | None = None,
        *,
        new: bool = False,
    ) -> None:
        self._viewer = Follower(name, new, check_timeout(timeout))
        self._link = Link(self._viewer, parse_settings(broker, name, prefix))
        self._name = name
        self._new = new
        self._is_open = False
        self._sends: set[asyncio.Task[None]] = set()  # one for each control that is on its way
        self._send_error: NoConnection | None = None

    async def __aenter__(self) -> Self:
        await self._link.__aenter__()
        self._is_open = True
        try:
            # With `new`, it connects before the caller's block begins. Otherwise a run that the
            # block starts could end before the connection is up, and be skipped as an old one.
            if self._new:
                await drive(self._viewer, self._link, until=lambda: self._viewer.connection.up)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, error_type: object = None, *_: object) -> None:
        self._is_open = False
        try:
            if self._sends and error_type is None:
                await asyncio.wait(self._sends)
        finally:
            for task in self._sends:
                task.cancel()
            await self._link.__aexit__()
        if error_type is None:
            self._raise_send_error()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Update:
        """Return the next update. Cancelling the wait, as a timeout around it does, loses none."""
        viewer = self._viewer
        await drive(viewer, self._link, until=lambda: viewer.has_news() or self._send_error)
        if not viewer.has_news():
            self._raise_send_error()
        return viewer.take()

    def send(self, control: Control) -> None:
        """Publish a control once, as soon as there is a connection.

        A producer that is not listening yet never gets it; `rps_live.control` waits for one. If the
        broker does not acknowledge it, the next read or the end of the block raises `NoConnection`.
        """
        if not self._is_open:
            raise BadInput("a Subscriber can send only inside its `async with` block")
        link = self._link
        envelope = Envelope(self._name, "control", control)
        sent_at_once = link.up.is_set() and not self._sends  # it must not overtake an earlier one
        if sent_at_once:
            link.send([envelope])

        async def deliver() -> None:
            """Send the control if it is not sent yet, and record an error if no PUBACK comes."""
            if not sent_at_once:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(SEND_WITHIN, self._viewer.timeout.seconds)):
                        await link.up.wait()
                link.send([envelope])
            if not (link.up.is_set() and await link.flush()):
                why = link.outage or "the broker did not acknowledge it"
                self._send_error = NoConnection(f"could not send '{control.action}': {why}")

        task = asyncio.create_task(deliver())
        self._sends.add(task)
        task.add_done_callback(self._sends.discard)

    def _raise_send_error(self) -> None:
        """Raise the error of a control that could not be sent, if there is one, and only once."""
        if error := self._send_error:
            self._send_error = None
            raise error
