"""The commands that run until they are stopped: the consumers and the web scoreboard."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from consumers.reporter import Reporter
from consumers.scorer import Scorer
from consumers.summary import score_line, summary
from rps_cli.lifetime import side_tasks
from rps_cli.output import write
from rps_core.errors import BadInput
from rps_core.link import Link
from rps_core.messages import ROLES, Result, Score
from rps_core.role import Role
from rps_core.rules import Interpretation
from rps_core.settings import Settings
from rps_core.shell import drive, link_for

log = logging.getLogger("rps")


class WebOptions(NamedTuple):
    host: str
    port: int
    controls: bool | None


async def consume(
    settings: Settings, interpretation: Interpretation, as_json: bool, health_file: Path | None
) -> None:
    def announce(name: str, score: Score) -> None:
        write(score.model_dump_json() if as_json else f"{name}: {score_line(score)}")

    async with running(Scorer(interpretation, announce), settings) as link:
        await _serve(link, ROLES[interpretation], settings, health_file)


async def report(settings: Settings, as_json: bool, health_file: Path | None) -> None:
    def announce(name: str, result: Result) -> None:
        write(
            result.model_dump_json() if as_json else f"{name}: run {result.run}\n{summary(result)}"
        )

    async with running(Reporter(announce), settings) as link:
        await _serve(link, ROLES["reporter"], settings, health_file)


async def web(settings: Settings, options: WebOptions, health_file: Path | None) -> None:
    async with scoreboard(settings, options) as link:
        await _serve(link, "the scoreboard", settings, health_file)


@asynccontextmanager
async def running(role: Role, settings: Settings) -> AsyncIterator[Link]:
    """Run a role on a connection of its own while the block lasts."""
    async with link_for(role, settings) as link, side_tasks() as start:
        start(drive(role, link))
        yield link


@asynccontextmanager
async def scoreboard(settings: Settings, options: WebOptions) -> AsyncIterator[Link]:
    from consumers.web.boards import Boards
    from consumers.web.server import serve  # aiohttp is slow to import, and only this needs it

    boards = Boards(replay=lambda: link.replay())
    async with (
        running(boards, settings) as link,
        serve(boards, link, settings.name, *options) as url,
    ):
        log.info("the scoreboard is at %s", url)
        yield link


async def _serve(link: Link, who: str, settings: Settings, health_file: Path | None) -> None:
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
