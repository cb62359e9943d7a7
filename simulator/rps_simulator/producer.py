"""The producer: it takes a tournament's name, and plays a guide until there is a result.

It publishes each round once, and repeats its `state` as a heartbeat. The scorers acknowledge with
their scores, which limit how far ahead it sends. It never resends a round: it keeps a log on the
broker, from which anyone who missed one catches up.

The producer is always in one stage, which handles the events:

    Stage    has no lease on the name: it is waiting for it, or has lost it
    Run      plays the guide, checks the scores, writes the log, and waits for the result
    Resting  in a loop, holds the name between two runs

This class moves from one stage to the next, and handles what is the same in all of them: the link,
the lease and the timeout.
"""

import logging
import secrets
import time
from collections.abc import Callable, Collection, Sequence

from rps_core.errors import RpsError, Unfinished
from rps_core.protocol.messages import Result, RoleName, State
from rps_core.protocol.role import Connection, Effect, Event, Role
from rps_core.protocol.timing import HEARTBEAT, WINDOW
from rps_core.protocol.topics import SCORE_CHANNELS, Envelope
from rps_simulator.checkpoint import Checkpoint
from rps_simulator.guide import Guide
from rps_simulator.heartbeat import Heartbeat, ending_of
from rps_simulator.last_result import LastResult, other_result
from rps_simulator.lease import Lease, MayTake, other_run
from rps_simulator.pace import Pace
from rps_simulator.run import Run
from rps_simulator.stage import Parts, Resting, Stage
from rps_simulator.stream import Stream
from rps_simulator.watchdog import Watchdog

ADVICE = "choose another --name, or give --replace"

log = logging.getLogger("rps")


def random_id() -> str:
    return f"r{secrets.token_hex(6)}"  # the letter keeps a spreadsheet from reading a number


class Producer(Role):
    """When it is `done`, `ending` holds the result or the reason why there is none."""

    def __init__(
        self,
        guide: Guide,
        name: str,
        pace: Pace,
        *,
        timeout: float,
        loop: bool = False,
        replace: bool = False,
        checkpoint: Checkpoint | None = None,
        may_take: MayTake = lambda state: True,
        stop_reason: str | None = None,
        own_roles: Collection[RoleName] = (),
        window: Callable[[], int] = lambda: WINDOW,
        new_id: Callable[[], str] = random_id,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """By default it resumes the name's unfinished run of this guide, or else starts a new one.

        Args:
            replace: Take the name even if its last result has other totals.
            checkpoint: Play this very run, from where it had got to.
            may_take: If this refuses the state that it finds, it ends without publishing.
            stop_reason: If its link is closed first, stop the run with this reason. Without one,
                the run is left to be resumed.
            own_roles: The roles that the user runs in place of the built-in ones.
        """
        super().__init__("producer", ["state", *SCORE_CHANNELS, "result", "previous", "control"])
        self.id, self.name = new_id(), name
        self.ending: Result | RpsError | None = None
        self._guide, self._pace, self._new_id, self._stop_reason = guide, pace, new_id, stop_reason
        self._checkpoint, self._may_take, self._replace = checkpoint, may_take, replace
        self._lease = Lease(name, self.id, checkpoint)
        self._watchdog = Watchdog(timeout, own_roles)
        self._heartbeat = Heartbeat(self._lease, pace, loop, own_roles, wall_clock)
        self._last_result = LastResult(name, checkpoint.previous if checkpoint else None)
        self._parts = Parts(self._heartbeat, self._watchdog, self._last_result, self.junk, window)
        self._stage = Stage(self._parts)

    @property
    def state(self) -> State | None:
        """The state that it published last."""
        return self._heartbeat.state

    @property
    def echoed(self) -> bool:
        """Whether the broker has delivered one of its states back to it."""
        return self._lease.echoed

    @property
    def loop(self) -> bool:
        return self._heartbeat.loop

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        self._stage.advance_clock(now)
        match event:
            case Connection():  # even when it is done, because `play_again` may follow
                self._on_connection(event, now)
            case Envelope(message=State() as state) if not self.done:
                winner = self._lease.on_state(state, event.stored, self._watchdog.is_connected, now)
                if self._lease.status == "lost":
                    self._stage = Stage(self._parts)
                    self._end_if_lost(now)
                    return ending_of(self.name, winner) if winner else []
            case Envelope(channel="state", message=None) if not self._lease.epoch:
                self._lease.old_state = None  # it was cleared, so there is nothing to resume
            case Envelope(message=Result() | None as result) if not self._lease.epoch:
                if event.channel == "previous":
                    self._last_result.previous = result
                elif result:
                    self._last_result.note(result)
        return [] if self.done else self._note_ending(self._stage.receive(event, now))

    def tick(self, now: float) -> Sequence[Effect]:
        self._end_if_lost(now)
        if self.done:
            return []
        self._heartbeat.read_clock(now)
        self._stage.advance_clock(now)
        self.wake_at = now + min(HEARTBEAT, self._watchdog.timeout.seconds)
        if self._watchdog.timeout.expired:
            return self._note_ending(self._stage.give_up())
        if not self._watchdog.is_connected:
            return []
        self._advance_stage(now)
        out = self._stage.tick(now)
        self.wake_at = min(self.wake_at, self._stage.wake_at, self._lease.wake_at)
        return self._note_ending(out)

    def leave(self) -> Sequence[Effect]:
        if last_messages := self.stop(self._stop_reason) if self._stop_reason else []:
            log.warning("%s", self.ending)
        return last_messages

    def stop(self, reason: str) -> Sequence[Effect]:
        """End the run early, for good. Return the last messages to publish."""
        return [] if self.done else self._note_ending(self._stage.stop(Unfinished(reason)))

    def result(self) -> Result:
        """Once it is done: return the result, or raise why there is none."""
        if isinstance(self.ending, RpsError):
            raise self.ending
        assert self.ending is not None
        return self.ending

    def play_again(self, now: float) -> None:
        """After a result, start a new run following a short rest."""
        assert isinstance(self._stage, Run)
        self.done, self.ending = False, None
        self._stage = Resting(self._parts, self._stage.stream, self._stage.totals, now)

    def _advance_stage(self, now: float) -> None:
        if self._lease.acquire(now, self._heartbeat.wall_clock()):
            self._begin_first_run(self._lease.old_state)
        elif isinstance(rest := self._stage, Resting) and now >= rest.until:
            self._stage = Run(self._parts, Stream(self._guide, self._new_id()), rest.finished.sent)

    def _begin_first_run(self, old: State | None) -> None:
        guide, checkpoint = self._guide, self._checkpoint
        if old and not (checkpoint and checkpoint.run == old.run):
            self._last_result.note(old)
        if checkpoint:
            stream = Stream(guide, checkpoint.run)
            stream.continue_from(checkpoint)
        elif old and self._can_resume(old):
            stream = Stream(guide, old.run)
            self._pace.paused |= old.phase == "paused"
        else:
            stream = Stream(guide, self._new_id())
        last = self._last_result.value
        if not self._may_take(old):
            self._stage.stop(other_run(self.name))
        elif old and old.run == stream.run:
            stream.continue_from(old)
            log.info("resuming run %s at round %s", stream.run, f"{stream.sent:,}")
            self._stage = Run(self._parts, stream, 0, checkpoint)
        elif last and not (self._replace or last.agrees_with(guide.verdict())):
            self._stage.stop(other_result(self.name, last, ADVICE))
        else:
            self._stage = Run(self._parts, stream, old.sent if old else 0, checkpoint)

    def _can_resume(self, old: State) -> bool:
        """Whether the run on the broker is an unfinished run of this guide."""
        guide = self._guide
        is_same_guide = (old.rounds, old.checksum) == (len(guide), guide.checksum(len(guide)))
        return is_same_guide and not old.final and not self._last_result.confirmed

    def _on_connection(self, connection: Connection, now: float) -> None:
        self._watchdog.timeout.on_connection(connection, now)
        self._pace.restart(now)
        self._heartbeat.send_by(now)
        if connection.up:
            self._lease.start_listening(now)

    def _end_if_lost(self, now: float) -> None:
        if self._lease.status == "lost" and now >= self._lease.wake_at and not self.done:
            self.done, self.ending = True, self._lease.error

    def _note_ending(self, last_effects: Sequence[Effect]) -> Sequence[Effect]:
        if self._stage.ending is not None:
            self.done, self.ending = True, self._stage.ending
        return last_effects
