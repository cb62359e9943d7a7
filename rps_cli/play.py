"""`rps produce`, and `rps play`, which runs every other role around it."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress

from rps_cli import services
from rps_cli.lifetime import run
from rps_cli.output import write_verdict
from rps_cli.summary import state_line
from rps_core.errors import RpsError, Unfinished
from rps_core.settings import Settings
from rps_core.shell import drive
from rps_core.tasks import side_tasks
from rps_core.timing import HEARTBEAT
from rps_live.roles import producing
from rps_web.options import WebOptions
from simulator.producer import Producer

PROGRESS_EVERY = 5.0  # seconds between progress lines, where there is no terminal

Display = Callable[[Producer, Settings], AbstractAsyncContextManager[None]]

log = logging.getLogger("rps")


async def produce(
    producer: Producer, settings: Settings, as_json: bool, whole_board: bool = False
) -> None:
    """Play a run, or run after run in a loop, and print each result."""
    display: Display = _progress_lines
    if sys.stderr.isatty():
        from rps_cli import progress  # Rich is slow to import, and only a terminal needs it

        display = progress.board if whole_board else progress.bar
    async with producing(producer, settings, "interrupted") as link:
        while not producer.done:
            async with display(producer, settings):
                await drive(producer, link)
            ending = producer.ending
            if isinstance(ending, RpsError):
                raise ending
            assert ending is not None
            if producer.loop:
                producer.play_again(time.monotonic())
            write_verdict(ending, as_json)


def play(
    producer: Producer, settings: Settings, embed: bool, page: WebOptions | None, as_json: bool
) -> None:
    settings, consumers = services.pipeline(settings, embed)

    async def linger() -> None:
        if page and sys.stderr.isatty():
            log.info("the scoreboard stays up until you press Ctrl-C")
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            if task := asyncio.current_task():
                task.uncancel()  # that was the normal end, so the run's own exit code stands

    async def all_together() -> None:
        async with consumers, services.scoreboard(settings, page) if page else nullcontext():
            try:
                await produce(producer, settings, as_json, whole_board=True)
            except Unfinished:
                await linger()
                raise
            await linger()

    run(all_together())


@asynccontextmanager
async def _progress_lines(producer: Producer, settings: Settings) -> AsyncIterator[None]:
    async def report() -> None:
        told, told_at = None, time.monotonic()
        while True:
            await asyncio.sleep(HEARTBEAT)
            state = producer.state
            if state is None or state.final or state_line(state) == told:
                continue
            if state.phase == "paused" or time.monotonic() - told_at >= PROGRESS_EVERY:
                told, told_at = state_line(state), time.monotonic()
                log.info("%s", told)

    async with side_tasks() as start:
        start(report())
        yield
