"""`rps rounds` and `rps standings`."""

import json
import logging
import sys
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from rps_cli.output import write_all
from rps_core.errors import NoConnection
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_live.leaderboard import as_table, entries
from rps_live.rows import Row, Table
from rps_live.viewer import VIEWED, Viewer

log = logging.getLogger("rps")


async def rounds(source: AsyncGenerator[Iterator[Row], None], as_json: bool) -> None:
    table = Table(as_json)
    await write_all(table.header, end="")
    async with aclosing(source):
        async for batch in source:
            await write_all(table.lines(batch), end="")


async def standings(settings: Settings, timeout: float, as_json: bool) -> None:
    viewer, deadline = Viewer(settings.name, VIEWED, most=sys.maxsize), time.monotonic() + timeout

    def is_out_of_reach() -> bool:
        return not viewer.connection.up and time.monotonic() > deadline

    async with link_for(viewer, settings) as link:
        await drive(viewer, link, until=lambda: viewer.knows_all() or is_out_of_reach())
    if not viewer.connection.up:
        raise NoConnection(f"gave up after {timeout:g} s: {viewer.connection.reason}")
    if not (found := entries(viewer.standings)):
        log.info("the broker tells of no tournament")
    elif as_json:
        await write_all("\n".join(json.dumps(each, separators=(",", ":")) for each in found))
    else:
        await write_all(as_table(found))
