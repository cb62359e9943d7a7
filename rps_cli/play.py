"""`rps produce`, and `rps play`, which runs every other role around it."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from rps_cli import services
from rps_cli.lifetime import run
from rps_cli.output import write_verdict
from rps_cli.pipeline import pipeline
from rps_cli.summary import state_line
from rps_core.errors import Unfinished
from rps_core.role import Role
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_core.tasks import plain_errors, side_tasks
from rps_core.timing import HEARTBEAT
from rps_web.options import WebOptions
from simulator.producer import Producer

PROGRESS_EVERY = 5.0  # seconds between progress lines, where there is no terminal

Display = Callable[[Producer, Settings], AbstractAsyncContextManager[None]]

log = logging.getLogger("rps")


async def produce(
    producer: Producer, settings: Settings, as_json: bool, with_board: bool = False
) -> None:
    """Play a run, or run after run in a loop, and print each result."""
    display: Display = _progress_lines
    if sys.stderr.isatty():
        from rps_cli import progress  # Rich is slow to import, and only a terminal needs it

        display = progress.board if with_board else progress.bar
    async with link_for(producer, settings) as link:
        while not producer.done:
            async with display(producer, settings):
                await drive(producer, link)
            result = producer.result()
            if producer.loop:
                producer.play_again(time.monotonic())
            write_verdict(result, as_json)
            producer.warn_of_own_roles()


def play(
    producer: Producer,
    consumers: Sequence[Role],
    settings: Settings,
    embed: bool,
    web_options: WebOptions | None,
    as_json: bool,
) -> None:
    async def keep_scoreboard_up() -> None:
        if web_options and sys.stderr.isatty():
            log.info("the scoreboard stays up until you press Ctrl-C")
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            if task := asyncio.current_task():
                task.uncancel()  # that was the normal end, so the run's own exit code stands

    async def main() -> None:
        scoreboard = services.scoreboard(settings, web_options) if web_options else nullcontext()
        async with consuming, scoreboard:
            try:
                with plain_errors():
                    await produce(producer, settings, as_json, with_board=True)
            except Unfinished:
                await keep_scoreboard_up()
                raise
            await keep_scoreboard_up()

    with pipeline(settings, consumers, embed) as (settings, consuming):
        run(main())


@asynccontextmanager
async def _progress_lines(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    async def report() -> None:
        last_line, logged_at = None, time.monotonic()
        while True:
            await asyncio.sleep(HEARTBEAT)
            state = producer.state
            if state is None or state.final or state_line(state) == last_line:
                continue
            if state.phase == "paused" or time.monotonic() - logged_at >= PROGRESS_EVERY:
                last_line, logged_at = state_line(state), time.monotonic()
                log.info("%s", last_line)

    async with side_tasks() as start:
        start(report())
        yield
