"""`rps rounds` and `rps standings`."""

import asyncio
import json
import logging
from contextlib import aclosing
from datetime import datetime
from typing import Annotated

from typer import Option

from rps_cli import options
from rps_cli.output import write_all
from rps_cli.summary import table
from rps_core.errors import RpsError, Unfinished
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import DEFAULT_NAME, Settings
from rps_core.mqtt.shell import drive
from rps_core.protocol.role import Event
from rps_core.protocol.timing import DEFAULT_TIMEOUT, SILENCE
from rps_core.protocol.topics import Envelope
from rps_live.arguments import parse_round
from rps_live.reading import RowReader, batches
from rps_live.rows import Table
from rps_live.viewing.leaderboard import Leaderboard, entries, points_per_round, result_sum
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import VIEWED, Viewer

COLUMNS = ["name", "rank", "phase", "rounds", "move", "outcome", "sum", "finished"]
OPTIONAL_COLUMNS = ["points/round", "current run"]  # each is shown only if some row has a value

log = logging.getLogger("rps")


async def rounds(
    settings: Settings,
    name: options.Name = DEFAULT_NAME,
    start: Annotated[str, Option("--from", metavar="ROUND", help="The first row.")] = "1",
    run: Annotated[
        str | None,
        Option(metavar="ID", help="Apply --from to this run only. Any other starts at round 1."),
    ] = None,
    as_json: options.Json = False,
    new: options.New = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Print every round as CSV, following the run to its end."""
    reader = RowReader(name, parse_round(start), run, new, timeout)
    table = Table(as_json)

    def say_what_is_awaited() -> None:
        if reader.connection.up and reader.log is None:
            log.info("waiting for a run of '%s'", name)

    asyncio.get_running_loop().call_later(SILENCE, say_what_is_awaited)
    await write_all(table.header, end="")
    async with aclosing(batches(reader, settings)) as source:
        async for batch in source:
            await write_all(table.lines(batch), end="")


class _StandingsViewer(Viewer):
    """A viewer that times out only while it has no connection, since nothing need be playing."""

    def is_progress(self, event: Event) -> bool:
        return isinstance(event, Envelope)  # retained messages count, as a replay can be long

    def timeout_error(self) -> RpsError | None:
        return None if self.connection.up else super().timeout_error()


async def standings(
    settings: Settings,
    name: Annotated[
        str | None, Option(metavar="NAME", help="Only this tournament, unranked.")
    ] = None,
    as_json: options.Json = False,
    timeout: options.Timeout = 10.0,
) -> None:
    """Rank the tournaments on the broker by the sum of their totals."""
    channels = [channel for channel in VIEWED if channel != "status/+"]
    viewer = _StandingsViewer(name, channels, timeout=timeout)
    async with Link(viewer, settings) as link:
        await drive(viewer, link, until=viewer.knows_all)
    if not any(view.state for view in viewer.tournaments.values()):
        hint = "" if name else "; some brokers cannot list them, so try --name NAME"
        log.info("no tournaments found on the broker%s", hint)
    elif as_json:
        lines = (json.dumps(each, separators=(",", ":")) for each in entries(viewer))
        await write_all("\n".join(lines))
    else:
        await _write_table(viewer)
    if viewer.gaps:
        raise Unfinished(f"no ranks: {viewer.gaps}")


async def _write_table(viewer: Viewer) -> None:
    leaderboard = Leaderboard(viewer)
    rows = [_row(leaderboard, name, viewer.tournaments[name]) for name in leaderboard.names]
    columns = COLUMNS + [each for each in OPTIONAL_COLUMNS if any(each in row for row in rows)]
    await write_all(table(columns, *([row.get(each, "") for each in columns] for row in rows)))
    if leaderboard.mixed_lengths:
        log.info("the guides differ in length, and ranks go by the sum, which favours longer ones")


def _row(leaderboard: Leaderboard, name: str, view: TournamentView) -> dict[str, object]:
    """Return a tournament's cells by column.

    The figures are those of its last result, or of its current run if it has no result.
    """
    entry = leaderboard.entry(name, view)
    last = view.last_result
    progress = f"{entry['scored']}/{entry['rounds']}"
    row: dict[str, object] = {"name": name, "rank": entry["last_rank"], "phase": entry["phase"]}
    if last is None:
        totals = {"move": entry["move_total"], "outcome": entry["outcome_total"]}
        return row | totals | {"rounds": progress, "sum": None, "finished": None}
    row |= {
        "rounds": last.rounds,
        "move": last.move.total,
        "outcome": last.outcome.total,
        "sum": result_sum(last),
        "finished": _local_time(last.finished_at),
    }
    if leaderboard.mixed_lengths:
        row["points/round"] = f"{points_per_round(last):.2f}"
    if view.result is None:
        row["current run"] = progress
    return row


def _local_time(seconds: float | None) -> str | None:
    """Format Unix seconds as a local date and time. Return None if they are not a valid date."""
    if seconds is None:
        return None
    try:
        return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):  # a user's reporter may send milliseconds
        return None
