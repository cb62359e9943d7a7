"""Reads every round of a run, once and in order, or raises an error that says why not."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing

from rps_core.errors import BadInput, Unfinished
from rps_core.role import Event
from rps_core.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker
from rps_core.timing import DEFAULT_TIMEOUT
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
    timeout: float | None = DEFAULT_TIMEOUT,
    run: str | None = None,
) -> AsyncGenerator[Row, None]:
    """Yield the current run's rows from round `start`, and follow the run to its end.

    To resume from a checkpoint, give its `run`: `start` then applies to that run only, and any
    other is read from round 1. With `new`, a run that is already over is skipped. Take the rows as
    slowly as you like: more are fetched only when these are used up.

    It raises `Unfinished` after the last row of a run that was cut short, if the log is displaced
    or missing, and after `timeout` seconds without progress. A `timeout` of None means no limit.
    """
    async with aclosing(batches(broker, name, start, prefix, new, timeout, run)) as source:
        async for batch in source:
            for row in batch:
                yield row


async def batches(
    broker: Broker | str,
    name: str,
    start: int,
    prefix: str,
    new: bool,
    timeout: float | None,
    run: str | None = None,
) -> AsyncGenerator[Iterator[Row], None]:
    """As `rounds`, but a batch of rows at a time."""
    reader = RowReader(name, start, run, new)
    session = Session(reader, broker, name, prefix, timeout)
    async with session.link:
        for batch in reader.batches():
            if batch is not None:
                session.idle = 0.0
                yield batch
                continue
            try:
                await session.step()
            except Unfinished as silence:
                raise reader.stall_error() or silence from None


class RowReader(Viewer):
    """The read loop without I/O, so that the simulation runs it too."""

    def __init__(
        self, name: str, start: int = 1, run: str | None = None, new: bool = False
    ) -> None:
        if start < 1:
            raise BadInput(f"bad start {start}: rounds count from 1")
        super().__init__(name, CHANNELS, new=new)
        self.log: LogReader | None = None  # once there is a run to read
        self._tournament, self._start, self._run = name, start, run

    def batches(self) -> Iterator[Iterator[Row] | None]:
        """Yield batches of rows, and None whenever it needs more events."""
        view = self.tournaments[self._tournament]
        while view.state is None or view.stale or not self.connection.up:
            yield None
        log = self.log = self.read(self._tournament, LogReader)
        self.wake_at = 0.0  # the next tick sends its first fetch
        start = self._start if self._run in (None, log.state.run) else 1
        totals = RunningTotals()
        while True:
            if codes := bytes(log.codes):
                log.codes.clear()
                skipped = max(0, start - 1 - totals.round)
                yield totals.after(codes[:skipped]).rows(log.state.run, codes[skipped:])
                totals = totals.after(codes)
            if log.is_complete():
                return
            yield None

    def is_sign_of_life(self, event: Event) -> bool:
        """Heartbeats are no progress while rounds that were sent cannot be read."""
        return self.stall_error() is None and super().is_sign_of_life(event)

    def stall_error(self) -> Unfinished | None:
        """The error to raise on a timeout, if it is waiting for pages of the log."""
        return self.log.shortfall() if self.log and self.log.cursor.behind else None
