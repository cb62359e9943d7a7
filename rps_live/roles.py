"""Runs roles on the broker for the length of a block. The command and the web server share it."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from rps_core.link import Link
from rps_core.role import Role
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_core.tasks import side_tasks

if TYPE_CHECKING:
    from simulator.producer import Producer

log = logging.getLogger("rps")


@asynccontextmanager
async def running(role: Role, settings: Settings) -> AsyncIterator[Link]:
    """Run a role on a connection of its own while the block lasts."""
    async with link_for(role, settings) as link, side_tasks() as start:
        start(drive(role, link))
        yield link


@asynccontextmanager
async def producing(producer: "Producer", settings: Settings, reason: str) -> AsyncIterator[Link]:
    """Open a producer's link. If the block ends before the run, stop the run with this reason."""
    async with link_for(producer, settings) as link:
        try:
            yield link
        finally:
            if link.up.is_set() and (last_messages := producer.stop(reason)):
                link.send(last_messages)
                log.warning("%s", producer.ending)
