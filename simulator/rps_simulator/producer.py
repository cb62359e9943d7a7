"""The producer: it takes a tournament's name, and plays a guide until there is a result.

It publishes each round once, and repeats its `state` as a heartbeat. The scorers acknowledge with
their scores, which limit how far ahead it sends. It never resends a round: it keeps a log on the
broker, from which anyone who missed one catches up.

The producer is always in one stage, which handles the events:

    Acquiring  waits for the lease on the name
    Run        plays the guide, checks the scores, writes the log, and waits for the result
    Resting    in a loop, holds the name between two runs
    Yielding   has lost the name to another producer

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
from rps_simulator.heartbeat import Heartbeat
from rps_simulator.last_result import LastResult, other_result
from rps_simulator.lease import Lease, MayTake, other_run
from rps_simulator.pace import Controls, Pace
from rps_simulator.run import Run
from rps_simulator.stage import Acquiring, Resting, Stage, Yielding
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
        self._guide, self._pace, self._window, self._new_id = guide, pace, window, new_id
        self._checkpoint, self._may_take, self._replace = checkpoint, may_take, replace
        self._stop_reason = stop_reason
        self._lease = Lease(name, self.id, checkpoint)
        self._watchdog = Watchdog(timeout, own_roles)
        self._heartbeat = Heartbeat(
            self._lease, Controls(self.id, pace), loop, own_roles, wall_clock
        )
        self._last_result = LastResult(name, checkpoint.previous if checkpoint else None)
        self._stage: Stage = Acquiring(self._lease, self._watchdog)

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
                self._on_state(state, event.stored, now)
            case Envelope(message=Result() | None as result) if isinstance(self._stage, Acquiring):
                if event.channel == "previous":
                    self._last_result.previous = result
                elif result:
                    self._last_result.note(result)
        if self.done:
            return []
        out = self._stage.receive(event, now)
        self._copy_ending()
        return out

    def tick(self, now: float) -> Sequence[Effect]:
        if self.done:
            return []
        self._heartbeat.read_clock(now)
        self._stage.advance_clock(now)
        self.wake_at = now + min(HEARTBEAT, self._watchdog.timeout.seconds)
        out: Sequence[Effect] = []
        if self._watchdog.timeout.expired:
            out = self._stage.give_up()
        elif self._watchdog.is_connected:
            self._advance_stage(now)
            out = self._stage.tick(now)
            self.wake_at = min(self.wake_at, self._stage.wake_at)
        self._copy_ending()
        return out

    def leave(self) -> list[Envelope]:
        if last_messages := self.stop(self._stop_reason) if self._stop_reason else []:
            log.warning("%s", self.ending)
        return last_messages

    def stop(self, reason: str) -> list[Envelope]:
        """End the run early, for good. Return the last messages to publish."""
        if self.done:
            return []
        out = self._stage.stop(Unfinished(reason))
        self._copy_ending()
        return out

    def result(self) -> Result:
        """Once it is done: return the result, or raise why there is none."""
        if isinstance(self.ending, RpsError):
            raise self.ending
        assert self.ending is not None
        return self.ending

    def warn_of_own_roles(self) -> None:
        """Say why a result may be no proof that the user's roles work."""
        for role, fault in self._watchdog.faults.items():
            if role in self._heartbeat.without:
                log.warning("the result is exact, although %s", fault)

    def play_again(self, now: float) -> None:
        """After a result, start a new run following a short rest."""
        assert isinstance(self._stage, Run)
        self.done, self.ending = False, None
        self._stage = Resting(
            self._stage.stream, self._stage.totals, self._heartbeat, self._watchdog, now
        )

    def _advance_stage(self, now: float) -> None:
        match self._stage:
            case Acquiring() if self._lease.acquire(now, self._heartbeat.wall_clock()):
                self._begin_first_run(self._lease.old_state)
            case Resting(until=until, finished=finished) if now >= until:
                self._begin(Stream(self._guide, self._new_id()), old_rounds=finished.sent)

    def _begin_first_run(self, old: State | None) -> None:
        guide, checkpoint = self._guide, self._checkpoint
        if old and not (checkpoint and checkpoint.run == old.run):
            self._last_result.note(old)
        if checkpoint:
            stream = Stream.at(guide, checkpoint)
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
            self._begin(stream)
        elif last and not (self._replace or last.agrees_with(guide.verdict())):
            self._stage.stop(other_result(self.name, last, ADVICE))
        else:
            self._begin(stream, old.sent if old else 0)

    def _can_resume(self, old: State) -> bool:
        """Whether the run on the broker is an unfinished run of this guide."""
        guide = self._guide
        is_same_guide = (old.rounds, old.checksum) == (len(guide), guide.checksum(len(guide)))
        return is_same_guide and not old.final and not self._last_result.confirmed

    def _begin(self, stream: Stream, old_rounds: int = 0) -> None:
        heartbeat, watchdog, last_result = self._heartbeat, self._watchdog, self._last_result
        self._stage = Run(
            stream,
            heartbeat,
            watchdog,
            last_result,
            self.junk,
            self._window,
            old_rounds,
            self._checkpoint,
        )

    def _on_state(self, state: State, stored: bool, now: float) -> None:
        lease = self._lease
        lease.on_state(state, stored, self._watchdog.is_connected)
        if lease.status == "lost" and not (lease.epoch and self._watchdog.is_connected):
            self.done, self.ending = True, lease.error  # none of our messages is on its way
        elif lease.status == "lost" and not isinstance(self._stage, Yielding):
            self._stage = Yielding(lease, self._watchdog, now)

    def _on_connection(self, connection: Connection, now: float) -> None:
        self._watchdog.timeout.on_connection(connection, now)
        self._pace.restart(now)
        self._heartbeat.send_by(now)
        if connection.up:
            self._lease.start_listening(now)

    def _copy_ending(self) -> None:
        if self._stage.ending is not None:
            self.done, self.ending = True, self._stage.ending
