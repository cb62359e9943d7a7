"""The producer: takes a name, and sees a run through its phases to the result."""

import logging
import math
import secrets
import time
from collections import deque
from collections.abc import Callable

from rps_core.errors import NameInUse, NoConnection, RpsError, Unfinished
from rps_core.messages import ROLES, Control, Phase, Result, RoleName, Score, State
from rps_core.role import HEARTBEAT, SILENCE, Connection, Event, Role
from rps_core.topics import Envelope
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.stream import Stream

PATIENCE = 2.0  # seconds without progress before it says for whom it waits
INTERMISSION = 3.0  # seconds for which a result stays up between the runs of a loop

log = logging.getLogger("rps")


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
        new_id: Callable[[], str] = lambda: secrets.token_hex(6),
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        super().__init__("producer", ["state", "score/move", "score/outcome", "result", "control"])
        self.id = new_id()
        self.loop = loop
        self.ending: Result | RpsError | None = None
        self.state: State | None = None  # as last published
        self._guide, self._name, self._pace = guide, name, pace
        self._timeout = timeout
        self._new_id, self._wall_clock = new_id, wall_clock
        self._stream: Stream | None = None  # None until a run begins
        self._stored_state: State | None = None
        self._stored_result: Result | None = None
        self._outage: str | None = "the broker did not answer"
        self._echoed = False  # whether the broker has ever passed our own state back
        self._started_at = math.inf  # so that any live producer outranks one that has not begun
        self._begin_at = self._beat_at = self._ticked_at = math.inf
        self._call_gap = 0.02  # it calls more often at first, for scorers that start alongside it
        self._elapsed = self._stalled = 0.0
        self._obeyed: deque[str] = deque(maxlen=64)
        self._last_control: str | None = None

    def receive(self, event: Event, now: float) -> list[Envelope]:
        if self.done:
            return []
        self._pass_time(now)
        match event:
            case Connection():
                self._follow_link(event, now)
            case Envelope(message=State() as state, stored=True):
                self._stored_state = state
            case Envelope(message=State() as state):
                self._hear_producer(state)
            case Envelope(message=Result() as result):
                return self._hear_result(result)
            case Envelope(message=Score() as score, stored=False):
                return self._hear_score(score, now)
            case Envelope(message=Control() as control, stored=False):
                return self._obey(control, now)
        return []

    def tick(self, now: float) -> list[Envelope]:
        if self.done:
            return []
        self._pass_time(now)
        self.wake_at = now + min(HEARTBEAT, self._timeout)
        if self._stalled >= self._timeout:
            return self._give_up()
        if self._outage:
            return []
        if self._stream is None and now < self._begin_at:
            self.wake_at = min(self.wake_at, self._begin_at)
            return []
        out = [] if self._stream else self._begin(now)
        stream = self._stream
        assert stream is not None
        while stream.has_room and self._pace.take(stream.sent + 1, now):
            out.append(Envelope(self._name, "rounds", stream.next_round(self._wall_clock())))
        if now >= self._beat_at or self.state is None or self.state.phase != self._phase(stream):
            self._call_gap = min(2 * self._call_gap, HEARTBEAT)
            self._beat_at = now + (HEARTBEAT if stream.started else self._call_gap)
            out.append(self._heartbeat(stream, self._phase(stream)))
        next_round_at = self._pace.due_at(stream.sent + 1) if stream.has_room else math.inf
        self.wake_at = min(self.wake_at, self._beat_at, next_round_at)
        return out

    def stop(self, reason: str) -> list[Envelope]:
        """End the run early, for good."""
        if self.done:
            return []
        at = f" after {self._stream.sent:,} of {len(self._guide):,} rounds" if self._stream else ""
        return self._end("stopped", Unfinished(f"{reason}{at}"))

    def play_again(self, now: float) -> None:
        """Follow a finished run with a new one."""
        self.done, self.ending = False, None
        self._stream = self._stored_state = None
        self._begin_at = now + INTERMISSION
        self._elapsed = self._stalled = 0.0
        self._pace.skip_to = 0

    def _follow_link(self, connection: Connection, now: float) -> None:
        self._outage = connection.reason
        self._pace.restart(now)
        self._beat_at = now
        if connection.up and self.state is None:
            # An unfinished stored state may belong to a live producer, so listen for it first.
            unfinished = self._stored_state is not None and not self._stored_state.final
            self._begin_at = now + SILENCE if unfinished else now

    def _begin(self, now: float) -> list[Envelope]:
        self._started_at = min(self._started_at, self._wall_clock())
        self._beat_at, self._stalled = now, 0.0
        rounds, old, result = len(self._guide), self._stored_state, self._stored_result
        if (
            old is not None
            and not old.final
            and (old.rounds, old.checksum) == (rounds, self._guide.checksum(rounds))
            and not (result and result.run == old.run)
        ):
            self._stream = Stream(self._guide, old.run, min(old.sent, rounds))
            self._elapsed = old.elapsed
            self._pace.paused |= old.phase == "paused"
            log.info("resuming run %s at round %s", old.run, f"{old.sent:,}")
        else:
            self._stream = Stream(self._guide, self._new_id())
        return [Envelope(self._name, "result", None)] if result else []

    def _hear_producer(self, state: State) -> None:
        if state.producer == self.id:
            self._echoed = True
        elif state.final:
            self._stored_state = state
        elif self._stream and state.sent_at < self._started_at - SILENCE:
            pass  # a repeat from before our time, which is no sign of life
        elif (state.started_at, state.producer) < (self._started_at, self.id):
            # Leave without a final state: the topics are the other producer's.
            self.done = True
            self.ending = NameInUse(
                f"another producer is playing '{self._name}': stop it, or choose another --name"
            )
        else:
            self._beat_at = -math.inf  # let the later one hear us at once

    def _hear_result(self, result: Result) -> list[Envelope]:
        self._stored_result = result
        if self._stream is None:
            return []
        if (result.run, result.rounds) != (self._stream.run, len(self._guide)):
            return [Envelope(self._name, "result", None)]  # it must not pass for this run's
        self._stream.sent = self._stream.scored = result.rounds
        return self._end("finished", result)

    def _hear_score(self, score: Score, now: float) -> list[Envelope]:
        stream = self._stream
        if stream is None or score.run != stream.run:
            return []
        if not stream.fits(score):
            self.junk.note(f"{self._name}/score", "its checksum does not fit the guide", now)
            return []
        was_started, was_scored = stream.started, stream.scored
        resend = stream.acknowledge(score, now)
        if stream.started and not was_started:
            self._pace.restart(now)
        if stream.scored > was_scored or stream.started != was_started:
            self._stalled = 0.0
            if stream.scored in (len(self._guide), self._pace.skip_to):
                self._beat_at = now  # the reporter, or whoever asked for the skip, waits for this
        return [Envelope(self._name, f"resend/{score.interpretation}", resend)] if resend else []

    def _obey(self, control: Control, now: float) -> list[Envelope]:
        if self.state is None:
            return []  # the name is not ours yet
        if control.id not in self._obeyed:
            self._pace.obey(control, self._stream.sent if self._stream else 0, now)
        if control.id:
            self._obeyed.append(control.id)
            self._last_control = control.id
        if control.action == "stop":
            return self.stop("stopped by a control")
        self._beat_at = now
        return self.tick(now)

    def _pass_time(self, now: float) -> None:
        passed, self._ticked_at = max(0.0, now - self._ticked_at), now
        stream = self._stream
        resting = self._pace.paused and stream is not None and self._phase(stream) == "paused"
        if stream and stream.started and stream.scored < len(self._guide):
            skipping = stream.scored < self._pace.skip_to
            self._elapsed += passed if skipping or not resting else 0.0
        if resting or not (self._outage or (stream and stream.awaited())):
            self._stalled = 0.0
        else:
            self._stalled += min(passed, 2 * HEARTBEAT)  # the time we were frozen is no one's fault

    def _give_up(self) -> list[Envelope]:
        after = f"gave up after {self._timeout:g} s"
        if self._outage or self._stream is None:
            return self._end("failed", NoConnection(f"{after}: {self._outage}"))
        if not self._echoed:
            cause = "the broker does not pass our messages on; does its ACL allow them?"
            return self._end("failed", NoConnection(f"{after}: {cause}"))
        return self._end("failed", Unfinished(f"{after} {_waiting_for(self._stream.awaited())}"))

    def _end(self, phase: Phase, ending: Result | RpsError) -> list[Envelope]:
        self.done, self.ending = True, ending
        if self._stream:
            reason = str(ending) if isinstance(ending, RpsError) else None
            return [self._heartbeat(self._stream, phase, reason)]
        if self.state:  # between two runs: the last one stays finished, and the loop is over
            last = self.state.model_copy(update={"loop": False, "control": self._last_control})
            return [Envelope(self._name, "state", last)]
        return []

    def _phase(self, stream: Stream) -> Phase:
        if stream.started and stream.sent == len(self._guide):
            return "ended"
        if self._pace.paused:
            return "paused"
        return "playing" if stream.started else "waiting"

    def _heartbeat(self, stream: Stream, phase: Phase, reason: str | None = None) -> Envelope:
        waiting_for = stream.awaited() if self._stalled >= PATIENCE and not self.done else ()
        if waiting_for and self.state and self.state.waiting_for != waiting_for:
            log.warning(_waiting_for(waiting_for))
        self.state = State(
            run=stream.run,
            phase=phase,
            rounds=len(self._guide),
            checksum=self._guide.checksum(len(self._guide)),
            sent=stream.sent,
            scored=stream.scored,
            rate=self._pace.rate,
            skip_to=min(self._pace.skip_to, len(self._guide)),
            elapsed=round(self._elapsed, 6),
            loop=self.loop,
            waiting_for=waiting_for,
            reason=reason,
            producer=self.id,
            started_at=self._started_at,
            sent_at=self._wall_clock(),
            control=self._last_control,
        )
        return Envelope(self._name, "state", self.state)


def _waiting_for(roles: tuple[RoleName, ...]) -> str:
    commands = {
        role: "rps report" if role == "reporter" else f"rps consume {role}" for role in roles
    }
    return "waiting for " + " and ".join(f"{ROLES[role]} ({commands[role]})" for role in roles)
