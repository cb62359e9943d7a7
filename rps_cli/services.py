"""The commands that run until they are stopped: the consumers, the web server, or all of them."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from rps_cli.children import in_child_process
from rps_cli.lifetime import run
from rps_cli.output import announce, write_stderr
from rps_cli.summary import score_line, summary
from rps_core.errors import BadInput
from rps_core.link import Link
from rps_core.messages import ROLES, Result, Score
from rps_core.rules import INTERPRETATIONS, Interpretation
from rps_core.settings import Broker, Settings
from rps_live.embedded_broker import server as broker
from rps_live.roles import running
from rps_web.options import WebOptions

log = logging.getLogger("rps")


async def consume(
    settings: Settings, interpretation: Interpretation, as_json: bool, health_file: Path | None
) -> None:
    def show(name: str, score: Score) -> None:
        announce(score.model_dump_json() if as_json else f"{name}: {score_line(score)}")

    async with running(Scorer(interpretation, show), settings) as link:
        await _run_until_stopped(link, ROLES[interpretation], settings, health_file)


async def report(settings: Settings, as_json: bool, health_file: Path | None) -> None:
    def show(name: str, result: Result) -> None:
        text = f"{name}: run {result.run}\n{summary(result)}"
        announce(result.model_dump_json() if as_json else text)

    async with running(Reporter(show), settings) as link:
        await _run_until_stopped(link, ROLES["reporter"], settings, health_file)


async def web(settings: Settings, options: WebOptions, health_file: Path | None) -> None:
    async with scoreboard(settings, options) as link:
        await _run_until_stopped(link, "the scoreboard", settings, health_file)


def serve(settings: Settings, embed: bool, options: WebOptions, health_file: Path | None) -> None:
    settings, consumers = pipeline(settings, embed)

    async def all_together() -> None:
        async with consumers:
            await web(settings, options, health_file)

    run(all_together(), service=True)


def pipeline(settings: Settings, embed: bool) -> tuple[Settings, AbstractAsyncContextManager[None]]:
    """The consumers, and perhaps a broker with its settings. Call it before the loop runs."""
    parts = []
    if embed:
        listener = broker.listen(1883, or_any=True)
        settings = replace(settings, broker=Broker(broker.url_of(listener)))
        log.info("started a broker at %s; to follow the scores:", broker.url_of(listener))
        address = f"-h {broker.HOST} -p {listener.getsockname()[1]}"
        topics = f"{settings.prefix}/{settings.name or '+'}/score/#"
        write_stderr(f"mosquitto_sub {address} -v -t '{topics}'", label="")
        parts.append(in_child_process(partial(broker.embedded_broker, listener)))
    parts += [
        in_child_process(partial(running, Scorer(each), settings)) for each in INTERPRETATIONS
    ]
    parts.append(running(Reporter(), settings))

    @asynccontextmanager
    async def block() -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for part in parts:
                await stack.enter_async_context(part)
            yield

    return settings, block()


def scoreboard(settings: Settings, options: WebOptions) -> AbstractAsyncContextManager[Link]:
    from rps_web import service  # aiohttp is slow to import, and only the scoreboard needs it

    return service.scoreboard(settings, options)


async def _run_until_stopped(
    link: Link, who: str, settings: Settings, health_file: Path | None
) -> None:
    try:
        if health_file:
            health_file.unlink(missing_ok=True)  # a process that crashed may have left it
        await link.up.wait()
        log.info(
            "%s is serving %s", who, f"'{settings.name}'" if settings.name else "every tournament"
        )
        while True:
            await link.up.wait()
            if health_file:
                health_file.touch()
            await asyncio.sleep(1)
    except OSError as error:
        raise BadInput(f"cannot write the health file {health_file}: {error.strerror}") from None
