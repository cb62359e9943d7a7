"""The stage in which a producer plays one run: from the first heartbeat to the result.

The class has three parts. The first is the ordinary path: send the rounds, take the scores, and
take the result. The second ends the run. The third deals with wrong answers and lost messages.
"""

import logging
import math
from collections.abc import Sequence

from rps_core.errors import RpsError, Unfinished
from rps_core.protocol.messages import PAGE, ROLES, Control, Phase, Result, RoleName, Score, State
from rps_core.protocol.role import Connection, Effect, Event, Invalid
from rps_core.protocol.topics import Envelope
from rps_core.text import count_of, printable
from rps_simulator.checker import Checker, Mismatch
from rps_simulator.ending import Ending
from rps_simulator.heartbeat import SOON
from rps_simulator.log_writer import LogWriter
from rps_simulator.progress import Progress
from rps_simulator.retain_check import RetainCheck
from rps_simulator.stage import ProducerContext, Stage
from rps_simulator.totals_feed import TotalsFeed

NO_ECHO = "the broker does not pass our messages on; does its ACL allow them?"
NO_LOG = "the broker does not keep the log; does it allow log/+, and packets of 1 KiB?"
# The role that publishes on a topic, by the topic's last level.
PUBLISHERS: dict[str, RoleName] = {"move": "move", "outcome": "outcome", "result": "reporter"}

log = logging.getLogger("rps")


class Run(Stage):
    """Plays one run. When the run is over, it sets `ending`, and the producer moves on to that."""

    def __init__(self, context: ProducerContext, progress: Progress) -> None:
        super().__init__(context)
        self.ending: Ending | None = None  # the next stage, once the run is over
        self._progress, self._last_result = progress, context.last_result
        self._totals = TotalsFeed(self._name, progress, self._pace, self._heartbeat.wall_clock)
        self._log_writer = LogWriter(self._name, progress.run, progress.guide, progress.sent)
        self._checker = Checker(progress.guide, progress.sent)
        self._retain_check: RetainCheck | None = None  # the last step if the user runs a role
        self._warned_of_log = False

    # The ordinary path.

    @property
    def phase(self) -> Phase:
        """The phase that the next state will have."""
        # The reporter waits for `ended`, so a result comes only after the last check of the log.
        if self._progress.all_sent and self._log_writer.is_settled:
            return "ended"
        if self._pace.paused and not self._progress.all_sent:
            return "paused"
        return "playing" if self._progress.started else "waiting"

    def begin(self, old_rounds: int, now: float) -> list[Envelope]:
        """Return the first messages. `old_rounds` is the length of an earlier run's log.

        The last result is copied before the new state replaces the one that confirms it. The old
        log is removed after the new state, so that its readers learn why.
        """
        self._watchdog.timeout.reset()
        self._heartbeat.send_by(now)
        return [
            *self._last_result.move(),
            *self._report_progress(now),
            *self._log_writer.remove_old(old_rounds),
        ]

    def tick(self, now: float) -> Sequence[Effect]:
        out = [
            *self._send_rounds(now),
            *self._log_full_pages(),
            *self._report_progress(now),
            *self._log_writer.tick(now),
        ]
        next_round_at = self._pace.due_at(self._progress.sent + 1) if self._room() else math.inf
        self.wake_at = min(
            next_round_at, self._log_writer.wake_at, self._heartbeat.due_at, self._totals.wake_at
        )
        return out

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        if self._retain_check and self._retain_check.is_over_after(event):
            self._finish(self._retain_check.result)
            return []
        run = self._progress.run
        match event:
            case Envelope(message=Score() as score, stored=False) if score.run == run:
                return self._on_score(score, now)
            case Envelope(channel="result", message=Result() as result) if result.run == run:
                return self._on_result(result, now)
            case Envelope(message=Control() as control, stored=False):
                return self._on_control(control, self._progress, now)
        return [*self._on_disturbance(event, now), *self._log_writer.receive(event, now)]

    def advance_clock(self, now: float) -> None:
        is_paused = self.phase == "paused"
        is_held_up = not self._context.lease.is_held or bool(self._awaited())
        seconds = self._watchdog.advance(now, held_up=is_held_up and not is_paused)
        if not is_paused or self._progress.scored < self._pace.skip_to:
            self._progress.add_time(seconds)

    def _send_rounds(self, now: float) -> list[Envelope]:
        """Publish as many rounds as the window and the pace allow."""
        progress, out = self._progress, []
        for _ in range(self._room()):
            if not self._pace.take(progress.sent + 1, now):
                break
            next_round = progress.next_round(self._heartbeat.wall_clock())
            out.append(Envelope(self._name, "rounds", next_round))
        if out and progress.sent == self._next_probe():
            # The run now waits for the user's scorer, which may answer nothing but heartbeats.
            self._heartbeat.send_by(now + SOON)
        return out

    def _room(self) -> int:
        """Return how many rounds may be sent before the scorers must answer again."""
        if self._checker.suspect:
            return 0
        room = self._progress.room(self._context.window())
        probe = self._next_probe()
        if probe is None:
            return room
        rounds_until_probe = max(0, probe - self._progress.sent)
        return min(room, rounds_until_probe)

    def _log_full_pages(self) -> list[Envelope]:
        """Write each page of the log as it fills, and the last page once every round is sent.

        Until then, `_report_progress` writes the partly filled page with each heartbeat.
        """
        if self._log_writer.refused and not self._warned_of_log:
            self._warned_of_log = True
            log.warning("%s Without it, no round can be read back.", NO_LOG)
        sent = self._progress.sent
        rounds_on_full_pages = sent // PAGE * PAGE
        return self._log_writer.write(sent if self._progress.all_sent else rounds_on_full_pages)

    def _report_progress(self, now: float) -> list[Envelope]:
        """Publish `state` and `totals`, if they are due."""
        progress, heartbeat, phase = self._progress, self._heartbeat, self.phase
        out = []
        if heartbeat.take_if_due(phase, progress.started, now):
            # A scorer is not to blame if the broker does not keep the log that it needs.
            waiting_for, reason = self._watchdog.blame(() if self._lacks_log() else self._awaited())
            # The log goes first, so that a reader can fetch every round that the state counts.
            out += self._log_writer.write(progress.sent)
            state = heartbeat.next_state(progress, phase, waiting_for, reason)
            out.append(Envelope(self._name, "state", state))
        assert heartbeat.state is not None
        return out + self._totals.update(heartbeat.state.phase, now)

    def _on_score(self, score: Score, now: float) -> list[Envelope]:
        """Check a score, and take it as the acknowledgement of its rounds."""
        if mismatch := self._checker.check_score(score):
            self._on_mismatch(mismatch, now)
            return []
        progress = self._progress
        was_started = progress.started
        old_scored, old_checked = progress.scored, progress.checked
        progress.acknowledge(score)
        has_just_started = progress.started and not was_started
        if has_just_started:
            self._pace.restart(now)
        if has_just_started or progress.scored > old_scored:
            self._watchdog.timeout.reset()
        # The reporter waits for a state at the guide's end, and a control for one at a skip's end.
        # That state is sent early only the first time: two copies of a scorer can make `scored`
        # fall and rise with every heartbeat, and each rise would then cause another heartbeat.
        is_first_time = has_just_started or progress.checked > old_checked
        if is_first_time and progress.scored in (len(progress.guide), self._pace.skip_to):
            self._heartbeat.send_by(now)
        if score.behind:
            return self._on_scorer_behind(score)
        self._watchdog.note_problem(score.interpretation, None)
        return []

    def _on_result(self, result: Result, now: float) -> Sequence[Effect]:
        """Check the reporter's result, and finish the run with it. Clear one that is refused.

        If a role of the user's own took part, a `RetainCheck` comes before the finish.
        """
        if self.phase != "ended":  # it is too early; the reporter repeats it at the next `ended`
            return [Envelope(self._name, "result", None)]
        if mismatch := self._checker.check_result(result):
            self._on_mismatch(mismatch, now)
            return [Envelope(self._name, "result", None)]
        if self._retain_check:
            return []
        last_scores = {f"score/{role}": score for role, score in self._progress.scores.items()}
        last_messages = {**last_scores, "result": result}
        users_channels = [
            channel for channel, message in last_messages.items() if not message.is_from_rps_live
        ]
        if users_channels:
            self._retain_check = RetainCheck(self._name, result, users_channels)
            return [self._retain_check.fetch]
        self._finish(result)
        return []

    # Ending the run.

    def stop(self, error: RpsError) -> None:
        scored = f"{self._progress.checked:,} of {count_of(len(self._progress.guide), 'round')}"
        self._end("stopped", Unfinished(f"{error} after {scored}"))

    def give_up(self) -> None:
        broker_fault = NO_LOG if self._lacks_log() else None
        if not self._context.lease.echoed:
            broker_fault = NO_ECHO
        self._end("failed", self._watchdog.error(broker_fault, self._awaited()))

    def _finish(self, result: Result) -> None:
        self._progress.acknowledge_all()
        self._end("finished", result)

    def _end(self, phase: Phase, outcome: Result | RpsError) -> None:
        """Create the `Ending` stage, with the messages that must precede the final state."""
        self._log_writer.write(self._progress.sent)  # `rewrite_unverified` returns these pages too
        # A broker that refuses pages may hang up on one, and would then never get the ending.
        messages = [] if self._log_writer.refused else self._log_writer.rewrite_unverified()
        if isinstance(outcome, Result):  # a wrong result may have replaced it on the broker
            messages.append(Envelope(self._name, "result", outcome))
        self.ending = Ending(
            self._context, self._progress, self._totals, self._log_writer, phase, outcome, messages
        )

    # Wrong answers and lost messages.

    def _on_disturbance(self, event: Event, now: float) -> list[Envelope]:
        """React to an event that an undisturbed run does not have."""
        match event:
            case Connection(up=True):
                return self._publish_everything_again(now)
            case Envelope(message=State(producer=self._context.lease.producer)):
                pass  # the echo of our own heartbeat
            case Envelope(channel="state", message=state):
                # Either someone has changed `state` without taking the fenced connection, or
                # the broker has replayed an old retained state very late.
                if isinstance(state, State) and event.stored and state.run != self._progress.run:
                    self._last_result.note(state)
                return self._publish_everything_again(now)
            case Envelope(channel="result", message=Result() as result):
                if not event.stored:
                    self._note_other_run("reporter", result.run)
                self._last_result.note(result)
                return self._last_result.move()  # or readers could take it for this run's result
            case Envelope(message=Score() as score, stored=False):
                self._note_other_run(score.interpretation, score.run)
            case Invalid(topic, reason) if role := PUBLISHERS.get(topic.rpartition("/")[2]):
                fault = f"the messages of {ROLES[role]} are being refused: {printable(reason)}"
                self._watchdog.note_problem(role, fault)
        return []

    def _publish_everything_again(self, now: float) -> list[Envelope]:
        """Repair the retained messages, which the broker may have lost or someone replaced."""
        self._heartbeat.send_by(now + SOON)
        self._log_writer.mark_all_unverified()
        self._totals.repeat()
        return self._last_result.move()

    def _on_scorer_behind(self, score: Score) -> list[Envelope]:
        """Write the log up to date, and check the page that the scorer needs next."""
        role = score.interpretation
        problem = (
            f"{ROLES[role]} is running, but has missed round {score.round + 1} and "
            "has not caught up from the log"
        )
        self._watchdog.note_problem(role, problem)
        self._log_writer.mark_unverified([score.round // PAGE])
        return self._log_writer.write(self._progress.sent)

    def _on_mismatch(self, mismatch: Mismatch, now: float) -> None:
        """Ask the role again, or fail the run if it keeps giving this wrong answer."""
        if self._checker.confirmed:
            self._end("failed", Unfinished(str(self._checker.confirmed)))
        else:
            self._context.junk.note(self._name, str(mismatch), now)
            self._watchdog.note_problem(mismatch.role, str(mismatch))
            self._heartbeat.send_by(now + SOON)

    def _note_other_run(self, role: RoleName, run: str) -> None:
        """Record that a role answers with another run's id, to be shown if the run stalls."""
        fault = f"{ROLES[role]} answers for run {run}, but the state's run is {self._progress.run}"
        self._watchdog.note_problem(role, fault)

    def _next_probe(self) -> int | None:
        """Return the next round at which a scorer of the user's own must answer, if any.

        `checker.py` explains these probes.
        """
        users_rounds = [
            score.round
            for role, score in self._progress.scores.items()
            if role in self._heartbeat.without or not score.is_from_rps_live
        ]
        return self._checker.next_probe(min(users_rounds)) if users_rounds else None

    def _awaited(self) -> tuple[RoleName, ...]:
        """Return the roles without whose next message the run cannot go on."""
        if suspect := self._checker.suspect:
            return (suspect,)
        awaited = self._progress.awaited()
        # Until the log is verified, the run is waiting for the broker and not for the reporter.
        return () if awaited == ("reporter",) and self.phase != "ended" else awaited

    def _lacks_log(self) -> bool:
        """Whether a scorer needs the log, and the broker does not keep it."""
        return self._log_writer.refused and self._progress.needs_log
