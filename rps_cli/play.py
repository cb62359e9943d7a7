"""`rps produce`, and `rps play`, which runs every other role around it."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from consumers.summary import state_line
from rps_cli.lifetime import side_tasks
from rps_cli.output import write_verdict
from rps_cli.services import WebOptions, running, scoreboard
from rps_core.errors import RpsError
from rps_core.role import HEARTBEAT
from rps_core.settings import Broker, Settings
from rps_core.shell import drive, link_for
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
        from rps_cli import screen  # Rich is slow to import, and only a terminal needs it

        display = screen.own_scoreboard if whole_board else screen.progress_bar
    async with link_for(producer, settings) as link:
        while True:
            try:
                async with display(producer, settings):
                    await drive(producer, link)
            except asyncio.CancelledError:
                link.send(producer.stop("interrupted"))
                if isinstance(producer.ending, RpsError):
                    log.warning("%s", producer.ending)
                raise
            if isinstance(producer.ending, RpsError):
                raise producer.ending
            assert producer.ending is not None
            write_verdict(producer.ending, as_json)
            if not producer.loop:
                return
            producer.play_again(time.monotonic())


async def play(
    producer: Producer, settings: Settings, embed: bool, web: WebOptions | None, as_json: bool
) -> None:
    async with AsyncExitStack() as stack:
        if embed:
            settings = replace(
                settings, broker=await stack.enter_async_context(_own_broker(settings))
            )
        others = [
            running(role, settings) for role in (Scorer("move"), Scorer("outcome"), Reporter())
        ]
        if web:
            others.insert(0, scoreboard(settings, web))
        links = [await stack.enter_async_context(each) for each in others]
        with suppress(TimeoutError):  # a head start, so that they hear the first heartbeat
            async with asyncio.timeout(HEARTBEAT):
                for link in links:
                    await link.up.wait()
        await produce(producer, settings, as_json, whole_board=True)
        if web and sys.stderr.isatty():
            log.info("the scoreboard stays up until you press Ctrl-C")
            with suppress(asyncio.CancelledError):
                await asyncio.Event().wait()


@asynccontextmanager
async def _own_broker(settings: Settings) -> AsyncIterator[Broker]:
    from rps_cli.broker import HOST, embedded_broker  # only now is amqtt worth importing

    async with embedded_broker(1883, or_any=True) as port:
        url = f"mqtt://{HOST}:{port}"
        topics = f"{settings.prefix}/{settings.name}/score/#"
        log.info("started a broker at %s; to follow the scores:", url)
        print(f"mosquitto_sub -h {HOST} -p {port} -v -t '{topics}'", file=sys.stderr)
        yield Broker(url)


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
