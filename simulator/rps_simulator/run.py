"""The stage in which a producer plays one run: from the first heartbeat to the result."""

import logging
import math
from collections.abc import Sequence

from rps_core.errors import RpsError, Unfinished
from rps_core.protocol.messages import PAGE, ROLES, Control, Phase, Result, RoleName, Score, State
from rps_core.protocol.role import Connection, Effect, Event, Invalid
from rps_core.protocol.topics import Envelope
from rps_core.text import count_of, printable
from rps_simulator.checker import Checker, Mismatch, RetainCheck
from rps_simulator.checkpoint import Checkpoint
from rps_simulator.heartbeat import SOON, TotalsFeed
from rps_simulator.log_writer import LogWriter
from rps_simulator.stage import STOPPED_BY_CONTROL, Parts, Stage
from rps_simulator.stream import Stream

NO_ECHO = "the broker does not pass our messages on; does its ACL allow them?"
NO_LOG = "the broker does not keep the log; does it allow log/+, and packets of 1 KiB?"
WRITERS: dict[str, RoleName] = {"move": "move", "outcome": "outcome", "result": "reporter"}

log = logging.getLogger("rps")


class Run(Stage):
    def __init__(
        self, parts: Parts, stream: Stream, old_rounds: int, checkpoint: Checkpoint | None = None
    ) -> None:
        """`old_rounds` is the length of the log that an earlier run left under the name."""
        super().__init__(parts)
        self.stream, self.totals = stream, TotalsFeed(stream, self._heartbeat)
        self._log_writer = LogWriter(self._name, stream.run, stream.guide, stream.sent)
        self._checker = Checker(stream.guide, stream.sent)
        self._kept_result = checkpoint and checkpoint.result
        self._result = self._kept_result  # once it is verified
        self._was_stopped = checkpoint is not None and checkpoint.stopped
        self._retain_check: RetainCheck | None = None
        self._old_rounds: int | None = old_rounds  # None once the old run has been replaced
        self._warned_of_log = False
        self._heartbeat.send_by(-math.inf)
        self._watchdog.timeout.reset()

    @property
    def phase(self) -> Phase:
        # The reporter waits for `ended`, so a result comes only after the last check of the log.
        if self.stream.all_sent and (self._log_writer.verified or self._log_writer.refused):
            return "ended"
        if self._pace.paused and not self.stream.all_sent:
            return "paused"
        return "playing" if self.stream.started else "waiting"

    def advance_clock(self, now: float) -> None:
        watchdog, paused = self._watchdog, self.phase == "paused"
        held_up = not paused and (not watchdog.is_connected or bool(self._awaited()))
        seconds = watchdog.advance(now, held_up)
        if not paused or self.stream.scored < self._pace.skip_to:
            self.stream.add_time(seconds)

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        if check := self._retain_check:
            return self._finish(check.result) if check.is_over_after(event) else []
        match event:
            case Envelope(channel="previous"):
                pass
            case Envelope(message=Score() as score, stored=False) if score.run == self.stream.run:
                return self._on_score(score, now)
            case Envelope(message=Result() as result) if result.run == self.stream.run:
                return self._on_result(result, now)
            case Envelope(message=Score() as score, stored=False):
                self._note_other_run(score.interpretation, score.run)
            case Envelope(message=Result() as result):  # it must not pass for this run's result
                if not event.stored:
                    self._note_other_run("reporter", result.run)
                self._last_result.note(result)
                return self._last_result.move()
            case Envelope(message=Control() as control, stored=False):
                return self._on_control(control, self.stream, now)
            case Envelope(message=State(producer=self._heartbeat.lease.producer)):
                pass
            case Envelope(channel="state", message=state):
                # A rival producer or `rps control clear` has replaced our state, and perhaps our
                # pages too. An early heartbeat makes either of them stop.
                self._heartbeat.send_by(now + SOON)
                self._log_writer.mark_all_unverified()
                self.totals.repeat()
                if isinstance(state, State) and state.run != self.stream.run and event.stored:
                    self._last_result.note(state)  # its replay was late, or from an old save
                    return self._last_result.move()
            case Invalid(topic, reason) if role := WRITERS.get(topic.rpartition("/")[2]):
                fault = f"the messages of {ROLES[role]} are being refused: {printable(reason)}"
                self._watchdog.note_problem(role, fault)
            case Connection(up=True):  # the broker may have lost, or restored, the last result
                self.totals.repeat()
                return self._last_result.move() + self._log_writer.receive(event, now)
        return self._log_writer.receive(event, now)

    def tick(self, now: float) -> Sequence[Effect]:
        stream, log_writer, heartbeat = self.stream, self._log_writer, self._heartbeat
        out: list[Effect] = [*self._replace_old_run(now)]
        if self._was_stopped:
            return [*out, *self.stop(Unfinished(STOPPED_BY_CONTROL))]
        if self._result and self.phase == "ended" and not self._retain_check:
            return [*out, *self._check_retained_or_finish(self._result)]
        room = 0 if self._checker.suspect else stream.room(self._window())
        if probe := self._next_probe():
            room = min(room, max(0, probe - stream.sent))
        while room and self._pace.take(stream.sent + 1, now):
            room -= 1
            next_round = stream.next_round(heartbeat.wall_clock())
            out.append(Envelope(self._name, "rounds", next_round))
            if stream.sent == probe:
                heartbeat.send_by(now + SOON)  # a scorer need only answer heartbeats
        out += log_writer.write(stream.sent if stream.all_sent else stream.sent // PAGE * PAGE)
        if log_writer.refused and not self._warned_of_log:
            self._warned_of_log = True
            log.warning("%s Without it, no round can be read back.", NO_LOG)
        if heartbeat.take_if_due(self.phase, stream.started, now):
            blamed = self._watchdog.blame(() if self._lacks_log() else self._awaited())
            out += self._state(self.phase, *blamed)
        assert heartbeat.state is not None
        out += [*self.totals.update(heartbeat.state.phase, now), *log_writer.tick(now)]
        next_round_at = self._pace.due_at(stream.sent + 1) if room else math.inf
        self.wake_at = min(next_round_at, log_writer.wake_at, heartbeat.due_at, self.totals.wake_at)
        return out

    def stop(self, error: RpsError) -> list[Envelope]:
        progress = f"{self.stream.sent:,} of {count_of(len(self.stream.guide), 'round')}"
        return self._end("stopped", Unfinished(f"{error} after {progress}"))

    def give_up(self) -> list[Envelope]:
        fault = (
            NO_ECHO if not self._heartbeat.lease.echoed else NO_LOG if self._lacks_log() else None
        )
        return self._end("failed", self._watchdog.error(fault, self._awaited()))

    def _replace_old_run(self, now: float) -> list[Envelope]:
        """The first messages. The state goes before the removals, so readers see their cause."""
        old_rounds, self._old_rounds = self._old_rounds, None
        if old_rounds is None:
            return []
        self._heartbeat.take_if_due(self.phase, self.stream.started, now)
        state = self.totals.update(self.phase, now) + self._state(self.phase, (), None)
        return self._last_result.move() + state + self._log_writer.remove_old(old_rounds)

    def _on_score(self, score: Score, now: float) -> list[Envelope]:
        stream, watchdog = self.stream, self._watchdog
        if mismatch := self._checker.check_score(score):
            return self._on_mismatch(mismatch, now)
        watchdog.note_problem(score.interpretation, _stall_of(score) if score.behind else None)
        was_started, scored_before, checked_before = stream.started, stream.scored, stream.checked
        stream.acknowledge(score)
        if stream.started and not was_started:
            self._pace.restart(now)
        if (stream.started, stream.scored) > (was_started, scored_before):
            watchdog.timeout.reset()
        # Two copies of a scorer can make `scored` fall and rise with every heartbeat.
        is_news = stream.checked > checked_before or stream.started > was_started
        if is_news and stream.scored in (len(stream.guide), self._pace.skip_to):
            self._heartbeat.send_by(now)  # the reporter or a control waits for this
        if not score.behind:
            return []
        self._log_writer.mark_unverified([score.round // PAGE])  # the page that it needs next
        return self._log_writer.write(stream.sent)

    def _on_result(self, result: Result, now: float) -> Sequence[Effect]:
        if mismatch := self._checker.check_result(result):
            return [Envelope(self._name, "result", None), *self._on_mismatch(mismatch, now)]
        if self.phase == "ended":  # otherwise the reporter will repeat it
            self._result = result
        return []

    def _check_retained_or_finish(self, result: Result) -> Sequence[Effect]:
        last = {f"score/{each}": score for each, score in self.stream.scores.items()}
        last_messages = last | ({} if result is self._kept_result else {"result": result})
        channels = [key for key, each in last_messages.items() if not each.is_from_rps_live]
        if not channels:  # our own code always retains
            return self._finish(result)
        self._retain_check = RetainCheck(self._name, result, channels)
        return [self._retain_check.fetch]

    def _note_other_run(self, role: RoleName, run: str) -> None:
        fault = f"{ROLES[role]} answers for run {run}, but the state's run is {self.stream.run}"
        self._watchdog.note_problem(role, fault)

    def _on_mismatch(self, mismatch: Mismatch, now: float) -> list[Envelope]:
        if self._checker.confirmed:
            return self._end("failed", Unfinished(str(self._checker.confirmed)))
        self._junk.note(self._name, str(mismatch), now)
        self._watchdog.note_problem(mismatch.role, str(mismatch))
        self._heartbeat.send_by(now + SOON)  # the role answers it, rightly or wrongly
        return []

    def _next_probe(self) -> int | None:
        outside = [
            score.round
            for role, score in self.stream.scores.items()
            if role in self._heartbeat.without or not score.is_from_rps_live
        ]
        return self._checker.next_probe(min(outside)) if outside else None

    def _awaited(self) -> tuple[RoleName, ...]:
        if suspect := self._checker.suspect:
            return (suspect.role,)
        awaited = self.stream.awaited()
        # Until the log is verified, the run is waiting for the broker and not for the reporter.
        return () if awaited == ("reporter",) and self.phase != "ended" else awaited

    def _lacks_log(self) -> bool:
        return self._log_writer.refused and self.stream.needs_log

    def _finish(self, result: Result) -> list[Envelope]:
        """Publish the verified result again, since a wrong one may have replaced it."""
        self.stream.acknowledge_all()
        out = [Envelope(self._name, "result", result), *self._end("finished", result)]
        assert self._heartbeat.state is not None
        self._last_result.replace(self._heartbeat.state, result)
        return out

    def _end(self, phase: Phase, ending: Result | RpsError) -> list[Envelope]:
        self.ending = ending
        reason = str(ending) if isinstance(ending, RpsError) else None
        last_totals = self.totals.update(phase, math.inf)
        return last_totals + self._state(phase, (), reason) + self._log_writer.rewrite_unverified()

    def _state(
        self, phase: Phase, waiting_for: tuple[RoleName, ...], reason: str | None
    ) -> list[Envelope]:
        """A state, preceded by the open page, so that the log holds every round that it counts."""
        state = self._heartbeat.next_state(self.stream, phase, waiting_for, reason)
        pages = self._log_writer.write(self.stream.sent)
        return [*pages, Envelope(self._name, "state", state)]


def _stall_of(score: Score) -> str:
    return (
        f"{ROLES[score.interpretation]} is running, but has missed round {score.round + 1} and "
        "has not caught up from the log"
    )
