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

# A reader does not subscribe to the scores, because at full speed they would flood a slow link.
CHANNELS = ("state", "result")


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
        Unfinished: The run was stopped or has failed (raised after its last row), another run has
            replaced it, its log is missing, or nothing is playing.
    """
    reader = RowReader(name, start, run, new, check_timeout(timeout))
    async with aclosing(batches(reader, parse_settings(broker, name, prefix))) as source:
        async for batch in source:
            for row in batch:
                yield row


async def batches(reader: "RowReader", settings: Settings) -> AsyncGenerator[Iterator[Row], None]:
    """Drive the reader on the broker, and yield its rows in batches until the run has ended."""
    async with Link(reader, settings) as link:
        while True:
            await drive(reader, link, until=reader.has_news)
            if (batch := reader.take()) is None:
                return
            yield batch


class RowReader(Viewer):
    """The role behind `rounds`: it turns the log of a tournament's current run into rows.

    Drive it until `has_news`, then call `take`. It does no I/O, so the simulation runs it too. Its
    arguments mean the same as in `rounds`.
    """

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
        self.log: LogReader | None = None  # it is None until there is a run to read
        self._tournament = name
        self._start = start
        self._run = run
        self._totals = RunningTotals()  # after the last round that was taken

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        view = self.track(self._tournament, now)
        effects = super().receive(event, now)
        if self.log is None and view.state and not view.stale and self.connection.up:
            self.log = self.read(self._tournament, LogReader)
        return effects

    def has_news(self) -> bool:
        """Whether there are rows to take, or the whole run has been read.

        It raises `Unfinished` once there are no more rows and the rest will never come.
        """
        return self.log is not None and (bool(self.log.codes) or self.log.is_complete())

    def take(self) -> Iterator[Row] | None:
        """Return the next batch of rows, or None after the last. Call it only if `has_news`."""
        assert self.log is not None
        if not (codes := bytes(self.log.codes)):
            return None
        self.log.codes.clear()
        self.timeout.reset()
        self.timeout.pause()  # the time that the caller spends on these rows does not count
        state = self.log.state
        before = self._totals
        self._totals = before.after(codes)
        # Rounds before the start give no rows, but they still count toward the totals.
        start = self._start if self._run in (None, state.run) else 1
        skipped = max(0, start - 1 - before.round)
        return rows_after(before.after(codes[:skipped]), state.run, state.rounds, codes[skipped:])

    def is_progress(self, event: Event) -> bool:
        """Whether this event restarts the timeout. None does while sent rounds are still unread.

        Otherwise a live producer's heartbeats would keep it waiting for a log that it cannot read.
        """
        if self.log and self.log.cursor.behind:
            return False
        return super().is_progress(event)

    def timeout_error(self) -> RpsError | None:
        if self.connection.up and self.log and self.log.cursor.behind:
            return self.log.shortfall()
        return super().timeout_error()
