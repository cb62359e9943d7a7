"""`rps produce`, and `rps play`, which runs every other role around it."""

import asyncio
import logging
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from consumers.summary import state_line
from rps_cli import broker
from rps_cli.children import apart
from rps_cli.lifetime import run, side_tasks
from rps_cli.output import write_verdict
from rps_cli.services import WebOptions, running, scoreboard
from rps_core.errors import RpsError
from rps_core.role import HEARTBEAT
from rps_core.rules import INTERPRETATIONS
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
                if farewell := producer.stop("interrupted"):
                    link.send(farewell)
                    log.warning("%s", producer.ending)
                raise
            if isinstance(producer.ending, RpsError):
                raise producer.ending
            assert producer.ending is not None
            write_verdict(producer.ending, as_json)
            if not producer.loop:
                return
            producer.play_again(time.monotonic())


def play(
    producer: Producer, settings: Settings, embed: bool, web: WebOptions | None, as_json: bool
) -> None:
    services = []
    if embed:
        listener = broker.listen(1883, or_any=True)
        settings = replace(settings, broker=Broker(broker.url_of(listener)))
        log.info("started a broker at %s; to follow the scores:", broker.url_of(listener))
        address = f"-h {broker.HOST} -p {listener.getsockname()[1]}"
        topics = f"{settings.prefix}/{settings.name}/score/#"
        print(f"mosquitto_sub {address} -v -t '{topics}'", file=sys.stderr)
        services.append(apart(partial(broker.embedded_broker, listener)))
    services += [apart(partial(running, Scorer(each), settings)) for each in INTERPRETATIONS]
    services.append(running(Reporter(), settings))
    if web:
        services.append(scoreboard(settings, web))

    async def all_together() -> None:
        async with AsyncExitStack() as stack:
            for service in services:
                await stack.enter_async_context(service)
            await produce(producer, settings, as_json, whole_board=True)
            if web and sys.stderr.isatty():
                log.info("the scoreboard stays up until you press Ctrl-C")
                with suppress(asyncio.CancelledError):
                    await asyncio.Event().wait()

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
