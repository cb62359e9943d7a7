"""`rps watch`: shows a scoreboard on a terminal, and prints plain lines anywhere else."""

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
from rps_live.viewing.viewer import Viewer

NAMES_SHOWN = 10  # the most names of other tournaments that one hint lists
HOW_TO_FOLLOW = "follow one with rps watch --name NAME"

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
    """Show the tournament's updates until cancelled or, with `exit_at_end`, until the run is over.

    With `exit_at_end`, it raises `Unfinished` if the run was stopped or has failed.
    """
    from rps_cli.terminal.displays import live_board  # Rich is slow to import

    link = Link(follower, settings)
    on_terminal = can_draw_on(sys.stdout) and not as_json
    board = live_board(follower, link, sys.stdout) if on_terminal else nullcontext()
    async with link, board, side_tasks() as start:
        start(_suggest_names(follower, settings))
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


async def _suggest_names(follower: Follower, settings: Settings) -> None:
    """Log the names of other tournaments, for as long as the user may have meant one of those."""
    name = follower.name
    watched = follower.view

    def may_mean_another() -> bool:
        return watched.state is None or (name == DEFAULT_NAME and not watched.live)

    await asyncio.sleep(SILENCE)
    if not may_mean_another():
        return
    viewer = Viewer(None, ["state"])
    were_live: set[str] = set()
    has_named_any = False
    with suppress(NoConnection), plain_errors():  # the login may be limited to one tournament
        async with running(viewer, replace(settings, name=None)):
            while True:
                await asyncio.sleep(2 * HEARTBEAT)  # each live producer is heard in this time
                if not may_mean_another():
                    return
                views = viewer.tournaments.items()
                others = {other for other, view in views if view.state and other != name}
                live = {other for other in others if viewer.tournaments[other].live}
                if live - were_live:
                    log.info("live now: %s; %s", _some_of(live), HOW_TO_FOLLOW)
                elif others and not has_named_any and watched.state is None:
                    found = f"there is no '{name}' yet, only {_some_of(others)}"
                    log.info("%s; %s", found, HOW_TO_FOLLOW)
                were_live = live
                if others:
                    has_named_any = True


def _some_of(names: set[str]) -> str:
    """List the first `NAMES_SHOWN` names in alphabetical order, and say how many more there are."""
    shown = ", ".join(sorted(names)[:NAMES_SHOWN])
    more = len(names) - NAMES_SHOWN
    return f"{shown} and {more:,} more" if more > 0 else shown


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
