"""The commands that run until they are stopped: the consumers, the web server, or all of them."""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from rps_cli.lifetime import run
from rps_cli.output import announce
from rps_cli.pipeline import pipeline
from rps_cli.summary import score_line, summary
from rps_core.errors import BadInput
from rps_core.link import Link
from rps_core.messages import ROLES, Result, Score
from rps_core.rules import Interpretation
from rps_core.settings import Settings
from rps_core.shell import running
from rps_live.embedded_broker.persistence import BROKER_FILE, Saver
from rps_live.roles import make_consumers
from rps_live.storage import check_folder
from rps_web.guide_store import GUIDES_FILE
from rps_web.options import WebOptions

log = logging.getLogger("rps")


async def consume(
    settings: Settings,
    interpretation: Interpretation,
    qos: int | None,
    as_json: bool,
    health_file: Path | None,
) -> None:
    def show(name: str, score: Score) -> None:
        announce(score.model_dump_json() if as_json else f"{name}: {score_line(score)}")

    async with running(Scorer(interpretation, show, qos=qos), settings) as link:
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


def serve(settings: Settings, options: WebOptions, health_file: Path | None) -> None:
    async def main() -> None:
        async with consumers:
            await web(settings, options, health_file)

    check_data_folder(options)
    saver = Saver(options.data) if options.data and options.embedded else None
    if saver:
        options = options._replace(saving_problem=saver.problem, saved_at=saver.saved_at)
    with pipeline(settings, make_consumers(), options.embedded, saver) as started:
        settings, consumers = started
        run(main(), service=True)


def check_data_folder(options: WebOptions) -> None:
    """Refuse a bad `--data` folder before any file is created or any process is started."""
    if options.data is not None:
        check_folder(options.data, GUIDES_FILE, *([BROKER_FILE] if options.embedded else []))
        log.info("the data folder is %s", options.data.absolute())


def scoreboard(settings: Settings, options: WebOptions) -> AbstractAsyncContextManager[Link]:
    from rps_web import scoreboard  # aiohttp is slow to import, and only the scoreboard needs it

    return scoreboard.scoreboard(settings, options)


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
