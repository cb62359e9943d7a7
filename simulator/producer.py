"""The producer: takes a name, sees a run through to its result, and says how it stands."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import assert_never

from rps_core.errors import RpsError, Unfinished
from rps_core.messages import Control, Phase, Result, Score, State
from rps_core.role import Connection, Effect, Event, Role
from rps_core.timing import HEARTBEAT, WINDOW
from rps_core.topics import Envelope
from simulator.guide import Guide
from simulator.lease import Lease
from simulator.pace import Pace
from simulator.run import NO_LOG, Run
from simulator.stream import Stream
from simulator.watchdog import Watchdog

INTERMISSION = 3.0  # seconds for which a result stays up between the runs of a loop
SWALLOWED = "the broker does not pass our messages on; does its ACL allow them?"

log = logging.getLogger("rps")


@dataclass(frozen=True)
class Resting:
    """Between the runs of a loop."""

    finished: Run
    until: float


class Producer(Role):
    """Its stage goes from a `Lease` to a `Run`, and in a loop through `Resting` to the next run.

    When it is `done`, `ending` holds the result or the reason why there is none.
    """

    def __init__(
        self,
        guide: Guide,
        name: str,
        pace: Pace,
        *,
        timeout: float,
        loop: bool = False,
        window: Callable[[], int] = lambda: WINDOW,
        new_id: Callable[[], str] = lambda: f"r{secrets.token_hex(6)}",  # no spreadsheet's number
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__("producer", ["state", "score/move", "score/outcome", "result", "control"])
        self.id = new_id()
        self.loop = loop
        self.ending: Result | RpsError | None = None
        self.state: State | None = None  # as last published
        self._guide, self._name, self._pace = guide, name, pace
        self._window, self._new_id, self._wall_clock = window, new_id, wall_clock
        self._lease = Lease(name, self.id)
        self._stage: Lease | Run | Resting = self._lease
        self._watchdog = Watchdog(timeout)
        self._previous: Result | None = None  # the last result under this name
        self._obeyed: deque[str] = deque(maxlen=64)  # ids; an older one would be obeyed again
        self._beat_at = 0.0
        self._call_gap = 0.02  # it calls more often at first, for scorers that start alongside it

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        if self.done:
            return []
        self._pass_time(now)
        stage = self._stage
        out = stage.log_writer.receive(event, now) if isinstance(stage, Run) else []
        match event:
            case Connection():
                return self._follow_link(event, now)
            case Envelope(message=State() as state):
                self._hear_state(state, event.stored, now)
            case Envelope(message=Result() as result):
                return self._hear_result(result)
            case Envelope(message=Score() as score, stored=False) if isinstance(stage, Run):
                return self._hear_score(stage, score, now)
            case Envelope(message=Control() as control, stored=False):
                return self._obey(control, now)
        return out

    def tick(self, now: float) -> Sequence[Effect]:
        if self.done:
            return []
        self._pass_time(now)
        self.wake_at = now + min(HEARTBEAT, self._watchdog.timeout)
        if self._watchdog.expired:
            return self._give_up()
        if self._watchdog.outage:
            return []
        match stage := self._stage:
            case Lease():
                if stage.take(now, self._wall_clock()):
                    return self._begin(stage.left, now)
                self.wake_at = min(self.wake_at, stage.free_at)
                return []
            case Resting():
                if now >= stage.until:
                    return self._begin(self.state, now)
                self.wake_at = min(self.wake_at, stage.until)
                return self._beat(stage.finished, "finished", now)
            case Run():
                stage.stream.window = self._window()
                out = stage.play(now, self._wall_clock) + self._beat(stage, stage.phase, now)
                self.wake_at = min(self.wake_at, stage.wake_at)
                return out
            case _:
                assert_never(stage)

    def stop(self, reason: str) -> list[Envelope]:
        """End the run early, for good."""
        if self.done:
            return []
        if isinstance(self._stage, Run):
            reason += f" after {self._stage.stream.sent:,} of {len(self._guide):,} rounds"
        return self._end("stopped", Unfinished(reason))

    def play_again(self, now: float) -> None:
        """Follow a finished run with a new one."""
        assert isinstance(self._stage, Run)
        self.done, self.ending = False, None
        self._stage = Resting(self._stage, now + INTERMISSION)
        self._pace.skip_to = 0

    def _begin(self, old: State | None, now: float) -> list[Effect]:
        """Resume the run that was left, if it is this guide's and unfinished; or displace it."""
        guide, result = self._guide, self._previous
        if (
            old is not None
            and not old.final
            and (old.rounds, old.checksum) == (len(guide), guide.checksum(len(guide)))
            and not (result and result.run == old.run)
        ):
            log.info("resuming run %s at round %s", old.run, f"{old.sent:,}")
            stream, old_rounds = Stream(guide, old.run, min(old.sent, len(guide))), 0
            stream.elapsed = old.elapsed
            self._pace.paused |= old.phase == "paused"
        else:
            stream, old_rounds = Stream(guide, self._new_id()), old.sent if old else 0
        run = self._stage = Run(self._name, stream, self._pace)
        self._beat_at = now
        self._watchdog.reset()
        removals = run.log_writer.remove_old(old_rounds)
        return [*self._displace_result(), *self.tick(now), *removals]

    def _displace_result(self) -> list[Envelope]:
        if self._previous is None:
            return []
        return [
            Envelope(self._name, "previous", self._previous),
            Envelope(self._name, "result", None),
        ]

    def _follow_link(self, connection: Connection, now: float) -> list[Envelope]:
        self._watchdog.outage = connection.reason
        self._pace.restart(now)
        self._beat_at = now
        if connection.up:
            self._lease.listen(now)
        return self._displace_result() if isinstance(self._stage, Run) else []

    def _hear_state(self, state: State, stored: bool, now: float) -> None:
        self._lease.hear(state, stored)
        if self._lease.status == "lost":  # leave without a word: the topics are the other's
            self.done, self.ending = True, self._lease.error
        elif state.producer != self.id and isinstance(self._stage, Run):
            self._beat_at = min(self._beat_at, now + HEARTBEAT / 10)  # so that it soon hears us
            self._stage.log_writer.doubt_all()

    def _hear_result(self, result: Result) -> list[Envelope]:
        stage = self._stage
        if isinstance(stage, Lease):
            self._previous = result
        elif isinstance(stage, Run) and result.run != stage.stream.run:
            self._previous = self._previous or result
            return self._displace_result()  # it must not pass for this run's
        elif isinstance(stage, Run) and stage.phase == "ended":
            self._previous, stage.stream.scored = result, result.rounds
            return self._end("finished", result)
        return []

    def _hear_score(self, run: Run, score: Score, now: float) -> list[Envelope]:
        stream = run.stream
        if score.run != stream.run:
            return []
        if not stream.fits(score):
            self.junk.note(f"{self._name}/score", "its checksum does not fit the guide", now)
            return []
        before = stream.started, stream.scored
        out = run.acknowledge(score, now)
        if (stream.started, stream.scored) > before:
            self._watchdog.reset()
            if stream.scored in (len(self._guide), self._pace.skip_to):
                self._beat_at = now  # the reporter, or whoever asked for the skip, waits for this
        return out

    def _obey(self, control: Control, now: float) -> Sequence[Effect]:
        expired = control.expires_at is not None and self._state_time() > control.expires_at
        if isinstance(self._stage, Lease) or control.producer not in (None, self.id) or expired:
            return []
        if control.id and control.id in self._obeyed:
            self._obeyed.remove(control.id)  # it is confirmed again, and no more
        else:
            sent = self._stage.stream.sent if isinstance(self._stage, Run) else 0
            self._pace.obey(control, sent, now)
        if control.id:
            self._obeyed.append(control.id)
        if control.action == "stop":
            return self.stop("stopped by a control")
        self._beat_at = now
        return self.tick(now)

    def _pass_time(self, now: float) -> None:
        run, outage = self._stage, self._watchdog.outage is not None
        if isinstance(run, Run):
            held_up = run.phase != "paused" and (outage or bool(run.awaited))
            run.count(self._watchdog.pass_time(now, held_up))
        else:
            self._watchdog.pass_time(now, outage)

    def _give_up(self) -> list[Envelope]:
        run = self._stage
        if not isinstance(run, Run):
            return self._end("failed", self._watchdog.verdict(None, ()))
        fault = SWALLOWED if not self._lease.echoed else NO_LOG if run.lacks_log else None
        return self._end("failed", self._watchdog.verdict(fault, run.awaited))

    def _end(self, phase: Phase, ending: Result | RpsError) -> list[Envelope]:
        self.done, self.ending = True, ending
        match stage := self._stage:
            case Lease():
                return []
            case Resting():  # the last run stays finished, and the loop is over
                self.loop = False
                return self._tell(stage.finished, "finished")
            case Run():
                reason = str(ending) if isinstance(ending, RpsError) else None
                return self._tell(stage, phase, reason) + stage.log_writer.rewrite_doubted()
            case _:
                assert_never(stage)

    def _beat(self, run: Run, phase: Phase, now: float) -> list[Effect]:
        out = list[Effect]()
        if now >= self._beat_at or self.state is None or self.state.phase != phase:
            self._call_gap = min(2 * self._call_gap, HEARTBEAT)
            self._beat_at = now + (HEARTBEAT if run.stream.started else self._call_gap)
            out += self._tell(run, phase)
        self.wake_at = min(self.wake_at, self._beat_at)
        return out

    def _tell(self, run: Run, phase: Phase, reason: str | None = None) -> list[Envelope]:
        """The state, after the page that holds the last round of which it tells."""
        stream = run.stream
        innocent = self.done or phase == "finished" or run.lacks_log
        self.state = State(
            run=stream.run,
            phase=phase,
            rounds=len(self._guide),
            checksum=self._guide.checksum(len(self._guide)),
            sent=stream.sent,
            scored=stream.scored,
            rate=self._pace.rate,
            skip_to=min(self._pace.skip_to, len(self._guide)),
            elapsed=round(stream.elapsed, 6),
            loop=self.loop,
            waiting_for=self._watchdog.blame(() if innocent else run.awaited),
            reason=reason,
            producer=self.id,
            started_at=self._lease.started_at,
            sent_at=self._state_time(),
            control=self._obeyed[-1] if self._obeyed else None,
        )
        return [*run.log_writer.write(stream.sent), Envelope(self._name, "state", self.state)]

    def _state_time(self) -> float:
        return max(self._wall_clock(), self.state.sent_at + 1e-6 if self.state else 0.0)
