"""`rps rounds` and `rps standings`."""

import json
import logging
import sys
import time
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from datetime import datetime
from typing import Any

from rps_cli.output import write_all
from rps_cli.summary import table
from rps_core.errors import NoConnection
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_live.leaderboard import entries, result_sum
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
    if not (found := entries(viewer.tournaments)):
        log.info("the broker tells of no tournament")
    elif as_json:
        await write_all("\n".join(json.dumps(each, separators=(",", ":")) for each in found))
    else:
        await write_all(as_table(found))


def as_table(found: list[dict[str, Any]]) -> str:
    rows: list[list[object]] = [
        ["name", "rank", "phase", "rounds", "move", "outcome", "sum", "finished"]
    ]
    for each in found:
        result = each["result"] or {}
        at = result.get("finished_at")
        cells = [
            *(each["name"], each["rank"], each["phase"]),
            each["rounds"] if result else f"{each['scored']}/{each['rounds']}",
            *(each["move_total"], each["outcome_total"], result_sum(each) or None),
            at and f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}",
        ]
        rows.append(["-" if cell is None else cell for cell in cells])
    return table(*rows)
