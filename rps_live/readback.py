"""Gives every round of a run, once and in order, or an error that says why not."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from rps_core.errors import BadInput, Unfinished
from rps_core.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker
from rps_live.log_reader import LogReader
from rps_live.rows import Row, RunningTotals
from rps_live.session import Session
from rps_live.viewer import Viewer

CHANNELS = ("state", "result")  # no scores, which at full speed would flood a slow link


async def rounds(
    broker: Broker | str = DEFAULT_BROKER,
    name: str = DEFAULT_NAME,
    start: int = 1,
    *,
    prefix: str = DEFAULT_PREFIX,
    new: bool = False,
    timeout: float = 30.0,
) -> AsyncGenerator[Row, None]:
    """The current run's rows from round `start`, following it to its end.

    It raises `Unfinished` after the last row of a run that was cut short, if the log is displaced
    or missing, and after `timeout` seconds of silence. With `new`, it passes over a run that is
    over already. Take the rows as slowly as you like: it fetches more only when they are used up.
    """
    async with aclosing(batches(broker, name, start, prefix, new, timeout)) as source:
        async for batch in source:
            for row in batch:
                yield row


async def batches(
    broker: Broker | str, name: str, start: int, prefix: str, new: bool, timeout: float
) -> AsyncGenerator[Iterator[Row], None]:
    if start < 1:
        raise BadInput(f"bad start {start}: rounds count from 1")
    viewer = Viewer(name, CHANNELS, new=new)
    session, mark = Session(viewer, broker, name, prefix, timeout), RunningTotals()
    standing = session.standing
    async with session.link:
        while standing.state is None or standing.stale or not viewer.connection.up:
            await session.step()
        reading = viewer.read(name, LogReader)
        session.link.wake()
        while True:
            if codes := bytes(reading.codes):
                reading.codes.clear()
                session.idle, unwanted = 0.0, max(0, start - 1 - mark.round)
                yield mark.after(codes[:unwanted]).rows(reading.state.run, codes[unwanted:])
                mark = mark.after(codes)
            if reading.is_complete():
                return
            try:
                await session.step()
            except Unfinished as silence:
                raise (reading.shortfall() if reading.missing else silence) from None
