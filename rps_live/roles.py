"""Makes roles and runs them on a broker. The command, `play` and the web server all use this."""

import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Literal

from rps_core.errors import BadInput, RpsError
from rps_core.link import Link
from rps_core.messages import Result
from rps_core.role import Role
from rps_core.rules import INTERPRETATIONS
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_core.tasks import side_tasks
from rps_core.text import printable

if TYPE_CHECKING:
    from simulator.producer import Producer

log = logging.getLogger("rps")


def make_consumers(without: Iterable[str] = (), qos: Literal[0, 1] | None = None) -> list[Role]:
    """Return both scorers and the reporter, except those that the user runs elsewhere."""
    from consumers.reporter import Reporter
    from consumers.scorer import Scorer

    roles: dict[str, Role] = {each: Scorer(each, qos=qos) for each in INTERPRETATIONS}
    roles["reporter"] = Reporter()
    left_out = set(map(str, without))
    if unknown := left_out - roles.keys():
        raise BadInput(f"bad role '{printable(min(unknown))}': expected move, outcome or reporter")
    return [role for title, role in roles.items() if title not in left_out]


@asynccontextmanager
async def running(role: Role, settings: Settings) -> AsyncIterator[Link]:
    """Run a role on a connection of its own while the block lasts."""
    async with link_for(role, settings) as link, side_tasks() as start:
        start(drive(role, link))
        yield link


@asynccontextmanager
async def producing(producer: "Producer", settings: Settings, reason: str) -> AsyncIterator[Link]:
    """Open a producer's link. If the block ends before the run, stop the run with this reason."""
    async with link_for(producer, settings) as link:
        try:
            yield link
        finally:
            if link.up.is_set() and (last_messages := producer.stop(reason)):
                link.send(last_messages)
                log.warning("%s", producer.ending)


async def play_to_result(producer: "Producer", link: Link) -> Result:
    """Drive the producer until its run ends. Return the result, or raise why there is none."""
    await drive(producer, link)
    if isinstance(producer.ending, RpsError):
        raise producer.ending
    assert producer.ending is not None
    return producer.ending
