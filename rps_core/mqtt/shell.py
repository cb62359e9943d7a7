"""Runs a role on a broker. The role does no I/O, so this loop connects it to its `Link`."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Settings
from rps_core.protocol.role import Role
from rps_core.tasks import side_tasks


async def drive(role: Role, link: Link, until: Callable[[], object] = lambda: False) -> None:
    """Feed the role its events and the time, and carry out its effects, until it is done.

    It raises the role's `error`, if it has one. It also returns after the first event that makes
    `until` true. The next call goes on from there, and so does a call after one that was cancelled.
    """
    link.wake()  # the role may have something to do before any event
    while not (role.done or until()):
        if not link.unread:
            link.unread += await link.receive(until=role.wake_at)
        now = time.monotonic()
        while link.unread and not until():
            if effects := role.receive(link.unread.popleft(), now):
                link.send(effects)
        # A tick must come after every event, or the role could miss a heartbeat that has arrived.
        if not link.unread:
            link.send(role.tick(now))
            link.ticked.set()
    if role.error:
        raise role.error


@asynccontextmanager
async def running(role: Role, settings: Settings) -> AsyncIterator[Link]:
    """Drive a role in the background while the block lasts."""
    async with Link(role, settings) as link, side_tasks() as start:
        start(drive(role, link))
        yield link
