"""One playing of a guide: its stream at its pace, its log, and the phase that they add up to."""

import logging
import math
from collections.abc import Callable

from rps_core.messages import PAGE, Phase, RoleName, Score
from rps_core.role import Effect
from rps_core.topics import Envelope
from simulator.log_writer import LogWriter
from simulator.pace import Pace
from simulator.stream import Stream

NO_LOG = "the broker does not keep the log; does it allow log/+, and packets of 1 KiB?"

log = logging.getLogger("rps")


class Run:
    def __init__(self, name: str, stream: Stream, pace: Pace) -> None:
        self.stream = stream
        self.log_writer = LogWriter(name, stream.run, stream.guide, stream.sent)
        self._name, self._pace = name, pace
        self._warned = False

    @property
    def phase(self) -> Phase:
        # The reporter waits for `ended`, so no result is ever published ahead of its log.
        if self.stream.all_sent and (self.log_writer.whole or self.log_writer.refused):
            return "ended"
        if self._pace.paused and not self.stream.all_sent:
            return "paused"
        return "playing" if self.stream.started else "waiting"

    @property
    def awaited(self) -> tuple[RoleName, ...]:
        """The roles that owe it its next step. The broker's faults are not theirs."""
        awaited = self.stream.awaited()
        return () if awaited == ("reporter",) and self.phase != "ended" else awaited

    @property
    def lacks_log(self) -> bool:
        return self.log_writer.refused and self.stream.needs_log

    @property
    def wake_at(self) -> float:
        stream = self.stream
        due_at = self._pace.due_at(stream.sent + 1) if stream.has_room else math.inf
        return min(due_at, self.log_writer.wake_at)

    def count(self, seconds: float) -> None:
        """Add to the time played, unless it was a pause."""
        stream = self.stream
        moving = self.phase != "paused" or stream.scored < self._pace.skip_to
        if moving and stream.started and stream.scored < len(stream.guide):
            stream.elapsed += seconds

    def play(self, now: float, wall_clock: Callable[[], float]) -> list[Effect]:
        """Send the rounds that are due, and the pages that they fill."""
        stream, out = self.stream, list[Effect]()
        while stream.has_room and self._pace.take(stream.sent + 1, now):
            out.append(Envelope(self._name, "rounds", stream.next_round(wall_clock())))
        out += self.log_writer.write(stream.sent if stream.all_sent else stream.sent // PAGE * PAGE)
        if self.log_writer.refused and not self._warned:
            self._warned = True
            log.warning("%s Without it, no round can be read back.", NO_LOG)
        return out + self.log_writer.tick(now)

    def acknowledge(self, score: Score, now: float) -> list[Envelope]:
        """Note where a scorer stands, and see to the page that it needs if it is behind."""
        was_started = self.stream.started
        self.stream.acknowledge(score)
        if self.stream.started and not was_started:
            self._pace.restart(now)
        if not score.behind:
            return []
        self.log_writer.doubt([score.round // PAGE])
        return self.log_writer.write(self.stream.sent)
