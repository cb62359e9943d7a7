"""The asyncio driver that runs a role's state machine on an MQTT link."""

import time
from collections.abc import Callable

from rps_core.link import Link
from rps_core.role import Role
from rps_core.settings import Settings


def link_for(role: Role, settings: Settings) -> Link:
    return Link(settings, role.channels, role.junk, role.title, role.qos)


async def drive(role: Role, link: Link, until: Callable[[], object] = lambda: False) -> None:
    """Feed the role its events and the time, and carry out its effects, until it is done."""
    link.send(role.tick(time.monotonic()))
    while not (role.done or until()):
        events = await link.receive(until=role.wake_at)
        now = time.monotonic()
        for event in events:
            if effects := role.receive(event, now):
                link.send(effects)
        link.send(role.tick(now))
        link.waiters.notify()
