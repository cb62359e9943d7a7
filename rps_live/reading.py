"""Reads every round of a run, once and in order, or raises an error that says why not."""

import math
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing

from rps_core.errors import BadInput, RpsError
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker, Settings
from rps_core.mqtt.shell import drive
from rps_core.protocol.role import Effect, Event
from rps_core.protocol.rules import RunningTotals
from rps_core.protocol.timing import DEFAULT_TIMEOUT
from rps_live.arguments import check_timeout, parse_settings
from rps_live.rows import Row, rows_after
from rps_live.viewing.log_reader import LogReader
from rps_live.viewing.viewer import Viewer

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
    """Yield a `Row` for each round of the current run, and follow the run to its end.

        async for row in rounds("mqtt://127.0.0.1:1883", "cup"):
            print(row.round, row.move_total)

    Take the rows as slowly as you like: more are fetched only when these are used up.

    Args:
        broker: A URL, or a `Broker` with a login.
        name, prefix: The tournament, whose topics are under PREFIX/NAME/.
        start: The first round to yield.
        run: Apply `start` to this run only, and read any other from round 1.
        new: Skip a run that is already over.
        timeout: Seconds without progress before it gives up, or None for no limit.

    Raises:
        BadInput: An argument cannot be used.
        NoConnection: The broker stayed out of reach, or refused the login.
        Unfinished: The run was cut short (after its last row), its log is displaced or missing,
            or nothing is playing.
    """
    reader = RowReader(name, start, run, new, check_timeout(timeout))
    async with aclosing(batches(reader, parse_settings(broker, name, prefix))) as source:
        async for batch in source:
            for row in batch:
                yield row


async def batches(reader: "RowReader", settings: Settings) -> AsyncGenerator[Iterator[Row], None]:
    """As `rounds`, but a batch of rows at a time."""
    async with Link(reader, settings) as link:
        while True:
            await drive(reader, link, until=reader.has_news)
            if (batch := reader.take()) is None:
                return
            yield batch


class RowReader(Viewer):
    """The read loop without I/O, so that the simulation runs it too."""

    def __init__(
        self,
        name: str,
        start: int = 1,
        run: str | None = None,
        new: bool = False,
        timeout: float = math.inf,
    ) -> None:
        if start < 1:
            raise BadInput(f"bad start {start}: rounds count from 1")
        super().__init__(name, CHANNELS, new=new, timeout=timeout)
        self.log: LogReader | None = None  # once there is a run to read
        self._tournament, self._start, self._run = name, start, run
        self._totals = RunningTotals()

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        view = self.track(self._tournament, now)
        effects = super().receive(event, now)
        if self.log is None and view.state and not view.stale and self.connection.up:
            self.log = self.read(self._tournament, LogReader)
        return effects

    def has_news(self) -> bool:
        """Whether there are rows to take, or the run is over. Raises if it cannot be read whole."""
        return self.log is not None and (bool(self.log.codes) or self.log.is_complete())

    def take(self) -> Iterator[Row] | None:
        """Once it has news: the next batch of rows, or None after the last."""
        assert self.log is not None
        if not (codes := bytes(self.log.codes)):
            return None
        self.log.codes.clear()
        self.timeout.reset()
        self.timeout.pause()  # the caller may be slow to come back
        state, before = self.log.state, self._totals
        self._totals = before.after(codes)
        skipped = max(0, self._start - 1 - before.round) if self._run in (None, state.run) else 0
        return rows_after(before.after(codes[:skipped]), state.run, state.rounds, codes[skipped:])

    def is_progress(self, event: Event) -> bool:
        """Heartbeats are no progress while rounds that were sent cannot be read."""
        return not (self.log and self.log.cursor.behind) and super().is_progress(event)

    def timeout_error(self) -> RpsError | None:
        if self.connection.up and self.log and self.log.cursor.behind:
            return self.log.shortfall()
        return super().timeout_error()
