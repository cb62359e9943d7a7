"""A role's link to the broker: it stays connected, carries out effects, and collects events.

It opens one `Session` after another, with backoff and jitter between them. Effects are dropped
while the link is down: the protocol repeats whatever matters. When the role is slow to take its
events, the link stops reading the socket, so it never drops a message that the broker delivered.

A writer gets a watching session first, and the fenced one when it returns `TakeOver()`. Whenever
that one ends, the next is a watching one again.
"""

import asyncio
import itertools
import logging
import math
import random
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NoReturn, Self

from rps_core.errors import NoConnection, RpsError
from rps_core.mqtt.diagnosis import HungUp, cause, refusal, waiting_for
from rps_core.mqtt.inbox import Inbox
from rps_core.mqtt.session import Forbidden, Kind, Session
from rps_core.mqtt.settings import Node, Settings
from rps_core.protocol.role import Connection, Effect, Event, Role

BACKOFF = (0.1, 2.0)  # the first and the longest wait between attempts to connect, in seconds
FLUSH_PATIENCE = 2.0  # seconds without an acknowledgement before `flush` gives up
SAVE_TIMEOUT = 30.0  # seconds for the embedded broker to confirm a save

log = logging.getLogger("rps")


class Link:
    """Use as `async with`. It reconnects for ever, unless the broker refuses it."""

    def __init__(self, role: Role, settings: Settings) -> None:
        self.up = asyncio.Event()  # set while the role can publish
        self.ticked = asyncio.Event()  # whoever drives the role sets it after each tick
        self.unread: deque[Event] = deque()  # events that its driver has received and not used yet
        self.outage: str | None = None  # why the link is down, once a connection has failed
        self._role, self._settings = role, settings
        self._inbox = Inbox(self._pause_reading, self._resume_reading)
        self._session: Session | None = None  # None between connections
        self._last_up: Session | None = None  # the latest session that came up
        self._was_forbidden = False  # whether the last fenced session was refused a subscription

    async def __aenter__(self) -> Self:
        self._task = asyncio.create_task(self._stay_connected(), name="link")
        self._task.add_done_callback(lambda _: self.wake())  # so that `receive` raises its error
        return self

    async def __aexit__(self, *_: object) -> None:
        self._inbox.is_closed = True
        try:
            self._inbox.take()  # if it was full, the last acknowledgements could not be read
            if self._session and self._session.is_up:
                self._session.send(self._role.leave())
                self._session.say_goodbye()
            await self.flush()
        finally:
            while self._task.cancel():  # a task group that is failing can swallow a cancellation
                await asyncio.wait([self._task], timeout=0.05)
            with suppress(asyncio.CancelledError, RpsError):
                self._task.result()

    @property
    def saving_problem(self) -> str | None:
        """Why the embedded broker cannot save its retained messages, if it cannot."""
        return self._session.barrier.problem if self._session else None

    def send(self, effects: Iterable[Effect]) -> None:
        """Carry out these effects. While the link is down, they are dropped."""
        if self._session:
            self._session.send(effects)

    async def confirm_saved(self, what: str, timeout: float = SAVE_TIMEOUT) -> None:
        """Return once the embedded broker has saved all that this connection has seen or sent.

        Call it straight after the message that matters. On any other broker, and on one without a
        data folder, it returns at once. `what` says what was done, and begins any error's message.

        Raises:
            NotSaved: The broker cannot save.
            Unconfirmed: The connection ended first, or `timeout` seconds passed.
        """
        if self._last_up:
            await self._last_up.barrier.wait(what, timeout)

    async def flush(self) -> bool:
        """Wait until the broker has acknowledged every publish. Return whether it did."""
        client = self._session.client if self._session else None
        return client is not None and await client.flush(FLUSH_PATIENCE)

    async def receive(self, until: float = math.inf) -> list[Event]:
        """Wait for events until that monotonic time. Cancelling the wait loses none."""
        if not self._task.done():
            await self._inbox.wait(until)
        if self._task.done():
            self._task.result()
        return self._inbox.take()

    async def wait_until(self, condition: Callable[[], object], timeout: float = math.inf) -> bool:
        """Wait for a condition on the state of this link's role. Return False on a timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if timeout == math.inf else timeout):
                while not condition():
                    self.ticked.clear()
                    await self.ticked.wait()
        return bool(condition())

    def wake(self) -> None:
        """End the wait in `receive`, so that the role gets a tick."""
        self._inbox.wake()

    async def _stay_connected(self) -> NoReturn:
        backoff = BACKOFF[0]
        kinds: list[Kind] = ["watching", "fenced"] if self._role.is_writer else ["plain"]
        nodes = itertools.cycle(self._settings.broker.nodes)
        while True:
            self._node = node = next(nodes)
            try:
                for kind in kinds:
                    session = Session(
                        self._role, self._settings, node, kind, self._inbox, self._on_up
                    )
                    self._session = session
                    await session.run()
            except* (NoConnection, OSError) as errors:
                error = errors.exceptions[0]
            finally:
                self._session = None
                self.up.clear()
            await self._raise_if_refused(node, session, error)
            self._report_outage(node, session, error)
            if session.is_up:
                backoff = BACKOFF[0]
            await asyncio.sleep(backoff * random.uniform(0.5, 1))
            backoff = min(2 * backoff, BACKOFF[1])
            await self._inbox.has_room.wait()

    def _on_up(self) -> None:
        if self.outage:
            log.info("connected to the broker at %s", self._node)
        self.outage, self._was_forbidden, self._last_up = None, False, self._session
        self.up.set()

    async def _raise_if_refused(self, node: Node, session: Session, error: BaseException) -> None:
        """End the link if the session has failed in a way that trying again cannot mend."""
        if isinstance(error, Forbidden) and session.kind == "fenced" and not self._was_forbidden:
            # RabbitMQ refuses the SUBSCRIBE of a connection that another has just displaced. An
            # ACL refuses it every time, so only a second refusal in a row counts.
            self._was_forbidden = True
            return
        if why := refusal(node, error):
            raise NoConnection(why)
        if isinstance(error, HungUp) and self._role.title and not _was_established(session):
            await _raise_if_will_is_refused(node, session)

    def _report_outage(self, node: Node, session: Session, error: BaseException) -> None:
        """Tell the role why the link is down. The log gets only an outage's first failure."""
        if _was_established(session):
            reason, next_step = f"lost the broker at {node}", "retrying"
        else:
            reason = f"cannot reach the broker at {node}: {cause(error)}"
            next_step = waiting_for(node)
        if self.outage is None:
            log.warning("%s; %s", reason, next_step)
        self.outage = reason
        self._inbox.put(Connection(reason=reason))

    def _pause_reading(self) -> None:
        if self._session:
            self._session.pause_reading()

    def _resume_reading(self) -> None:
        if self._session:
            self._session.resume_reading()


def _was_established(session: Session) -> bool:
    """Whether the session had come up. A writer's can also be taken over before that."""
    return session.is_up or (session.kind != "plain" and session.client is not None)


async def _raise_if_will_is_refused(node: Node, session: Session) -> None:
    """Raise if the broker accepts the role without its will, and hangs up on it with one.

    A broker that hangs up in both cases may only be starting.
    """
    with suppress(OSError):
        async with session.new_client(with_will=False):
            try:
                async with session.new_client(with_will=True):
                    return
            except HungUp:
                raise NoConnection(
                    f"the broker at {node} hangs up on a retained will at QoS 1, but accepts a "
                    "connection without one; its log may say why"
                ) from None
