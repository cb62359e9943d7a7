"""`rps watch`: a scoreboard on a terminal, and lines anywhere else."""

import asyncio
import json
import logging
import math
import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Annotated

from typer import Option

from rps_cli import lifetime, options
from rps_cli.output import can_draw_on, write_all
from rps_cli.summary import score_line, state_line, summary
from rps_core.errors import NoConnection
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import DEFAULT_NAME, Settings
from rps_core.mqtt.shell import drive, running
from rps_core.protocol.timing import DEFAULT_TIMEOUT, HEARTBEAT, SILENCE
from rps_core.tasks import plain_errors, side_tasks
from rps_core.text import printable
from rps_live import Connection, Result, Score, State, Unfinished, Update
from rps_live.subscriber import Follower
from rps_live.viewing.status_line import rate_words
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer

NAMES_SHOWN = 10

log = logging.getLogger("rps")


def watch(
    settings: Settings,
    name: options.Name = DEFAULT_NAME,
    as_json: options.Json = False,
    exit_at_end: Annotated[
        bool,
        Option("--exit", help="Exit at the end (0 if it finished, else 4), or after --timeout."),
    ] = False,
    new: options.New = False,
    timeout: options.Timeout = DEFAULT_TIMEOUT,
) -> None:
    """Follow a tournament in the terminal.

    Shows a scoreboard, or prints plain lines if stdout is not a terminal.
    """
    follower = Follower(name, new, timeout if exit_at_end else math.inf)
    lifetime.run(_follow(follower, settings, as_json, exit_at_end), service=not exit_at_end)


async def _follow(follower: Follower, settings: Settings, as_json: bool, exit_at_end: bool) -> None:
    from rps_cli.terminal.displays import live_board  # Rich is slow to import

    link, on_terminal = Link(follower, settings), can_draw_on(sys.stdout) and not as_json
    board = live_board(follower, link, sys.stdout) if on_terminal else nullcontext()
    async with link, board, side_tasks() as start:
        if follower.name == DEFAULT_NAME:
            start(_suggest_live_names(follower.view, settings))
        last_shown = None
        while True:
            await drive(follower, link, until=follower.has_news)
            update = follower.take()
            if isinstance(update, State):  # print only the heartbeats that change something
                shown = update.run, update.phase, update.rate, update.waiting_for
                if shown == last_shown:
                    continue
                last_shown = shown
            if not on_terminal and not isinstance(update, Connection):
                await write_all(_as_json(update) if as_json else _as_text(update))
            cut_short = isinstance(update, State) and update.cut_short
            if exit_at_end and (cut_short or isinstance(update, Result)):
                break
    if isinstance(update, State):
        raise Unfinished(f"the tournament {update.phase}: {printable(update.reason or '')}")
    if on_terminal and isinstance(update, Result):
        await write_all(summary(update))


async def _suggest_live_names(watched: TournamentView, settings: Settings) -> None:
    """Until the watched tournament is live, name the others that are: the user may mean those."""
    await asyncio.sleep(SILENCE)
    if watched.live:
        return
    viewer, named = Viewer(None, ["state"]), set[str]()
    with suppress(NoConnection), plain_errors():  # the login may be limited to one tournament
        async with running(viewer, replace(settings, name=None)):
            while not watched.live:
                live = {name for name, view in viewer.tournaments.items() if view.live}
                live.discard(DEFAULT_NAME)
                if live - named:
                    names = ", ".join(sorted(live)[:NAMES_SHOWN])
                    if len(live) > NAMES_SHOWN:
                        names += f" and {len(live) - NAMES_SHOWN:,} more"
                    log.info("live now: %s; follow one with rps watch --name NAME", names)
                named = live
                await asyncio.sleep(2 * HEARTBEAT)


def _as_json(update: Update) -> str:
    fields = {"type": type(update).__name__.lower(), **update.model_dump()}
    return json.dumps(fields, separators=(",", ":"))


def _as_text(update: State | Score | Result) -> str:
    match update:
        case State(final=False):
            return f"{state_line(update)}, {rate_words(update)}"
        case State():
            return state_line(update)
        case Score():
            return score_line(update)
        case Result():
            return summary(update)
