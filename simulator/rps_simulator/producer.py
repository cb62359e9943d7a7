"""The producer: it takes a tournament's name, and plays a guide until there is a result.

It publishes each round once, and repeats its `state` as a heartbeat. The scorers acknowledge with
their scores, which limit how far ahead it sends. It never resends a round: it keeps a log on the
broker, from which anyone who missed one catches up.

Once it holds the `Lease` on the name, it is in one of two stages, which handle the events:

    Run     plays the guide, checks the scores, writes the log, and waits for the result
    Ending  publishes how the run ended; in a loop, it then holds the name until the next run

This class moves from one stage to the next. It also makes sure that no stage publishes anything
while the lease is not held.
"""

import logging
import math
import secrets
import time
from collections.abc import Callable, Collection, Sequence

from rps_core.errors import NameInUse, RpsError, Unfinished
from rps_core.protocol.messages import Result, RoleName, State
from rps_core.protocol.role import Connection, Effect, Event, Role
from rps_core.protocol.timing import HEARTBEAT, WINDOW
from rps_core.protocol.topics import SCORE_CHANNELS, Envelope
from rps_simulator.ending import Ending
from rps_simulator.guide import Guide
from rps_simulator.heartbeat import Heartbeat
from rps_simulator.last_result import LastResult
from rps_simulator.lease import Lease
from rps_simulator.pace import Controls, Pace
from rps_simulator.progress import Progress
from rps_simulator.protection import Precondition, no_precondition, protection
from rps_simulator.run import Run
from rps_simulator.stage import ProducerContext
from rps_simulator.watchdog import Watchdog

INTERMISSION = 3.0  # seconds for which a result stays current between the runs of a loop

log = logging.getLogger("rps")


def random_id() -> str:
    """Return a new id for a run or a producer."""
    return f"r{secrets.token_hex(6)}"  # the letter keeps a spreadsheet from reading a number


class Producer(Role):
    """The role that plays a guide under one name.

    When it is `done`, `ending` holds the result, or the error that says why there is none.
    """

    is_writer = True

    def __init__(
        self,
        guide: Guide,
        name: str,
        pace: Pace,
        *,
        timeout: float,
        loop: bool = False,
        replace: bool = False,
        advice: str = "choose another --name, or give --replace",
        run: str | None = None,
        precondition: Precondition = no_precondition,
        stop_reason: str | None = None,
        own_roles: Collection[RoleName] = (),
        window: Callable[[], int] = lambda: WINDOW,
        new_id: Callable[[], str] = random_id,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """By default it resumes the name's unfinished run of this guide, or else starts a new one.

        Args:
            timeout: The seconds without progress after which it gives up.
            loop: Keep the name after a result, so that `play_again` can start another run.
            replace: Take the name even if it holds another guide's result or unfinished run.
            advice: The last words of the error when `replace` is needed and not given. They say
                how to give it, which differs between the command line and Python.
            run: The id of the run to play. It is resumed if the name holds it, and else started.
            precondition: If this returns an error, the producer ends with it and writes nothing.
            stop_reason: If the link is closed before the run is over, stop the run with this
                reason. Without one, the run is left to be resumed.
            own_roles: The roles that the user runs in place of the built-in ones.
            window: Returns how many rounds may be in flight.
        """
        super().__init__("producer", ["state", *SCORE_CHANNELS, "result", "previous", "control"])
        self.id, self.name = new_id(), name
        self.ending: Result | RpsError | None = None
        self._guide = guide
        self._pace = pace
        self._new_id = new_id
        self._stop_reason = stop_reason
        self._requested_run = run
        self._precondition = precondition
        self._replace = replace
        self._advice = advice
        controls = Controls(self.id, pace)
        self._lease = Lease(self.id)
        self._heartbeat = Heartbeat(self.id, controls, loop, own_roles, wall_clock)
        self._watchdog = Watchdog(timeout, own_roles)
        self._last_result = LastResult(name)
        self._context = ProducerContext(
            name,
            self._lease,
            self._heartbeat,
            controls,
            self._watchdog,
            self._last_result,
            self.junk,
            window,
        )
        self._stage: Run | Ending | None = None  # None until it has taken the name
        self._next_run_at = math.inf  # when a loop's next run begins; `play_again` sets it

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
        """Whether another run is to follow when this one finishes."""
        return self._heartbeat.loop

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        self._advance_clock(now)
        self._lease.receive(event, now)
        if isinstance(event, Connection):
            self._watchdog.timeout.on_connection(event, now)
            self._pace.restart(now)
            self._heartbeat.send_by(now)
        if self._stage is None:
            self._note_last_result(event)
        elif isinstance(event, Connection) and self._lease.is_held and not self.echoed:
            self._check_precondition_again()
        if self._stage and self._lease.is_held and not self.done:
            out = self._stage.receive(event, now)
            self._advance_stage()
            return out
        return []

    def tick(self, now: float) -> Sequence[Effect]:
        if self.done:
            return []
        self._advance_clock(now)
        self._heartbeat.read_clock(now)
        if self._lease.status == "lost":
            what = "is playing" if self._lease.is_newcomer else "has taken"
            advice = "stop it, or choose another name"
            self._end(NameInUse(f"another producer {what} '{self.name}': {advice}"))
            return []
        if self._watchdog.timeout.expired:
            return self._give_up(now)
        out: list[Effect] = [*self._lease.tick(now)]
        self.wake_at = min(now + HEARTBEAT, now + self._watchdog.timeout.seconds)
        self.wake_at = min(self.wake_at, self._lease.wake_at)
        if self._lease.is_held:
            out += self._begin_run_if_due(now)
        if self._lease.is_held and self._stage:
            out += self._stage.tick(now)
            self.wake_at = min(self.wake_at, self._stage.wake_at, self._next_run_at)
        return out

    def leave(self) -> Sequence[Effect]:
        """Stop the run if there is a `stop_reason`, and return the messages that say so."""
        if not self._stop_reason:
            return []
        last_messages = self.stop(self._stop_reason)
        if last_messages and isinstance(self.ending, RpsError):
            log.warning("%s", self.ending)
        return last_messages

    def stop(self, reason: str) -> Sequence[Effect]:
        """End the run at once, so that it is not resumed. Return the last messages to publish."""
        if self.done:
            return []
        if self._stage is None:
            self._end(Unfinished(reason))
            return []
        self._stage.stop(Unfinished(reason))
        return self._end_without_echo(math.inf)

    def result(self) -> Result:
        """Return the result, or raise the error that ended the producer. It must be `done`."""
        if isinstance(self.ending, RpsError):
            raise self.ending
        assert self.ending is not None
        return self.ending

    def play_again(self, now: float) -> None:
        """Make the producer start a new run after `INTERMISSION`. Call it after a result."""
        self.done = False
        self.ending = None
        self._next_run_at = now + INTERMISSION

    def _advance_clock(self, now: float) -> None:
        """Count the time since the last call toward the timeout, if the producer is held up."""
        if self._lease.is_listening:
            self._watchdog.timeout.pause()  # listening for another producer is not a stall
        if self._stage:
            self._stage.advance_clock(now)
        else:
            self._watchdog.advance(now, held_up=True)

    def _note_last_result(self, event: Event) -> None:
        """Record the name's `result` and `previous`, before the first run begins.

        They are forgotten on a disconnection, since another writer may change them meanwhile.
        """
        match event:
            case Envelope(channel="previous", message=Result() | None as result):
                self._last_result.previous = result
            case Envelope(channel="result", message=Result() as result):
                self._last_result.note(result)
            case Connection(up=False):
                self._last_result.forget()

    def _check_precondition_again(self) -> None:
        """End if the precondition no longer holds, after reconnecting with no state echoed yet.

        The first messages may never have arrived, so writing them again is like a first write.
        """
        if error := self._precondition(self._lease.state, self._last_result.value):
            self._end(error)

    def _begin_run_if_due(self, now: float) -> list[Envelope]:
        """Begin the first run, or a loop's next one when its time has come."""
        if self._stage is None:
            return self._begin_first_run(self._lease.state, now)
        if isinstance(self._stage, Ending) and now >= self._next_run_at:
            self._next_run_at = math.inf
            return self._begin(Progress(self._guide, self._new_id()), len(self._guide), now)
        return []

    def _begin_first_run(self, old: State | None, now: float) -> list[Envelope]:
        """Resume the run that the name holds, replace it, or end with the reason not to.

        `old` is the name's state on the broker, if it has one.
        """
        if old and old.run != self._requested_run:
            self._last_result.note(old)
        last = self._last_result.value
        if error := self._precondition(old, last):
            self._end(error)
            return []
        if old and self._should_resume(old):
            progress = Progress(self._guide, old.run)
            progress.continue_from(old)
            self._pace.paused |= old.phase == "paused"
            log.info("resuming run %s at round %s", old.run, f"{progress.sent:,}")
            return self._begin(progress, old_rounds=0, now=now)  # the run keeps its log
        if not self._replace and (loss := protection(self.name, self._guide, old, last)):
            self._end(NameInUse(f"{loss}: {self._advice}"))
            return []
        progress = Progress(self._guide, self._requested_run or self._new_id())
        return self._begin(progress, old_rounds=old.sent if old else 0, now=now)

    def _should_resume(self, old: State) -> bool:
        """Whether to resume the run with this state, and not start a new one."""
        if self._requested_run:
            return old.run == self._requested_run
        is_over = old.final or self._last_result.confirmed is not None
        return self._guide.is_played_in(old) and not is_over

    def _begin(self, progress: Progress, old_rounds: int, now: float) -> list[Envelope]:
        """Enter the `Run` stage, and return its first messages. See `Run.begin`."""
        self._lease.begin_writing()
        self._stage = Run(self._context, progress)
        return self._stage.begin(old_rounds, now)

    def _advance_stage(self) -> None:
        """Go from a run that is over to its ending, and be done once the broker has echoed that."""
        stage = self._stage
        if isinstance(stage, Run) and stage.ending:
            self._stage = stage.ending
        elif isinstance(stage, Ending):
            if isinstance(stage.outcome, RpsError):  # a stop between two runs ends the loop
                self._next_run_at = math.inf
            if stage.is_confirmed and self._next_run_at == math.inf:
                self._end(stage.outcome)

    def _give_up(self, now: float) -> Sequence[Effect]:
        """End because the timeout has expired. Return the last messages to publish."""
        if self._stage is None:
            self._end(self._watchdog.error())
            return []
        self._stage.give_up()
        return self._end_without_echo(now)

    def _end_without_echo(self, now: float) -> Sequence[Effect]:
        """Publish the ending once, for a producer that cannot wait for the broker's echo."""
        self._advance_stage()
        assert isinstance(self._stage, Ending)
        self._end(self._stage.outcome)
        return self._stage.tick(now) if self._lease.is_held else []

    def _end(self, ending: Result | RpsError) -> None:
        self.done, self.ending = True, ending
