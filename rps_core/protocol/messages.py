"""Every payload on the wire. Their docstrings also describe them in docs/asyncapi.json."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from rps_core.protocol.model import Count, Model, Sealed
from rps_core.protocol.rules import (
    MOST_POINTS,
    Advice,
    Final,
    Interpretation,
    Opponent,
    Play,
    RunningTotals,
    Totals,
)

Phase = Literal["waiting", "playing", "paused", "ended", "finished", "stopped", "failed"]
RoleName = Literal["producer", "move", "outcome", "reporter"]
Action = Literal["pause", "resume", "step", "rate", "skip-to", "stop"]
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Position = Annotated[int, Field(ge=1, lt=2**40)]  # a round's number, or a guide's length
Measure = Annotated[float, Field(ge=0, lt=2**53)]  # a time, a duration or an achieved rate

PAGE = 500  # rounds on a full page of the log, which keeps its packet under 1 KiB
REASON_LIMIT = 1000  # characters in a state's `reason`
SLOWEST_RATE = 0.001  # rounds a second
Rate = Annotated[float, Field(ge=SLOWEST_RATE, allow_inf_nan=False)] | Literal["max"]

# What each role is called in a message to the user.
ROLES: dict[RoleName, str] = {
    "producer": "the producer",
    "move": "the move scorer",
    "outcome": "the outcome scorer",
    "reporter": "the reporter",
}


class Verdict(Model):
    """A whole guide's totals under both interpretations."""

    rounds: Position
    move: Final
    outcome: Final

    def agrees_with(self, other: "Verdict") -> bool:
        """Whether the lengths and totals are equal. A `Result`'s other fields are not compared."""
        return (self.rounds, self.move, self.outcome) == (other.rounds, other.move, other.outcome)


class CheckedTotals(Model):
    """Both interpretations' totals at the last round that the producer has checked.

    The payload is empty when the tournament is removed.
    """

    run: Id
    phase: Phase
    round: Count
    rounds: Position
    """The length of the guide."""
    move_total: Count
    move_opponent_total: Count
    outcome_total: Count
    outcome_opponent_total: Count
    sent_at: Measure
    """Unix seconds."""


class State(Sealed):
    """A run's phase and progress. The producer repeats it as a heartbeat."""

    run: Id
    """The run's id. It is new each time a guide is played, and a resumed run keeps it."""
    phase: Phase
    rounds: Position
    """The length of the guide."""
    checksum: Count
    """The running checksum at the last round, which identifies the guide."""
    sent: Count
    """How many rounds have been published."""
    scored: Count
    """How many rounds both scorers have acknowledged."""
    rate: Rate
    """The pace that was asked for: rounds a second, or "max"."""
    skip_to: Count
    """Rounds up to this one go at full speed, even in a pause."""
    elapsed: Measure
    """Seconds of play so far, without pauses."""
    loop: bool
    """Whether another run follows when this one finishes."""
    waiting_for: tuple[RoleName, ...]
    """The roles that are holding the run up."""
    reason: Annotated[str, Field(max_length=REASON_LIMIT)] | None
    """Why the run stopped or failed, or what is wrong with a role that it waits for."""
    producer: Id
    """The producer's id. Each producer has a new one, even if it resumes a run."""
    started_at: float
    """When that producer took the name, in Unix seconds."""
    sent_at: Measure
    """When this state was sent, in Unix seconds. It rises with each state of one producer, even if
    the clock is set back. So a higher value shows that the producer has sent another heartbeat."""
    control: Id | None
    """The `id` of the last control that was obeyed."""
    totals: Verdict | None = None
    """The guide's true totals in the phases `ended` and `finished`; else null."""
    checked: RunningTotals | None = None
    """The true totals of the rounds that were scored, when `stopped` or `failed`; else null."""
    without: tuple[RoleName, ...] = ()
    """The roles that the user runs. The built-in ones leave this run to them."""
    first_round_at: Measure | None = None
    """When the run's first round was published, in Unix seconds; null before that."""

    @property
    def final(self) -> bool:
        """Whether the run is over: finished, stopped or failed. `ended` still awaits the result."""
        return self.phase == "finished" or self.cut_short

    @property
    def cut_short(self) -> bool:
        """Whether the run is over without a result."""
        return self.phase in ("stopped", "failed")

    @property
    def holds_name(self) -> bool:
        """Whether the producer meant to keep its lease on the name when it sent this state.

        It does during a run, and between the runs of a loop. More heartbeats then follow, unless
        the producer has died. So another writer listens for one before it takes the name.
        """
        return not self.final or (self.loop and self.phase == "finished")

    def confirms(self, result: "Result") -> bool:
        """Whether this state shows that the result is the true one of its run."""
        if result.run != self.run:
            return False
        # A finished state that was stored before 0.4.0 has no totals to compare with.
        return self.totals.agrees_with(result) if self.totals else self.phase == "finished"

    def finished_result(self, receptions: Mapping[Interpretation, "Reception"]) -> "Result | None":
        """Return the result that this state's totals give, or None unless it is `finished`."""
        if self.phase != "finished" or self.totals is None:
            return None
        return Result.of(self, self.totals, receptions)


class Round(Model):
    """One line of the guide."""

    run: Id
    round: Position
    opponent: Opponent
    advice: Advice
    checksum: Count
    """The running checksum of the guide up to and including this round."""
    sent_at: Measure
    """Unix seconds."""


class Page(Model):
    """Up to 500 consecutive rounds of the log. Page K starts at round 500K+1."""

    run: Id
    first: Position
    """The number of the page's first round."""
    codes: Annotated[str, Field(pattern=r"^[1-9]+$", max_length=PAGE)]
    """A digit for each round: 1 for A X, 2 for A Y, up to 9 for C Z."""
    checksum: Count
    """The running checksum at the page's last round."""

    @property
    def number(self) -> int:
        """The K in the page's channel, `log/K`."""
        return (self.first - 1) // PAGE


class Reception(Model):
    """How the rounds reached one scorer."""

    resent: Count = 0
    """Rounds that it took from the log."""
    duplicates: Count = 0
    """Rounds that it ignored because it had scored them already."""
    p50_ms: Measure | None = None
    """Median time from publishing a round to scoring it. Late rounds are not timed."""
    p99_ms: Measure | None = None
    """The 99th percentile of that time."""
    qos: Annotated[int, Field(ge=0, le=2)] | None = None
    """The QoS of the scorer's subscription; null if it does not say."""


class Score(Sealed, Totals):
    """One interpretation's totals after `round` rounds.

    A score also acknowledges those rounds to the producer. The retained score is the checkpoint
    from which a restarted scorer continues.
    """

    run: Id
    interpretation: Interpretation
    round: Count
    last: Play | None
    """The latest round; null before the first."""
    checksum: Count
    """The running checksum at `round`."""
    behind: bool
    """True if the scorer has missed the next round, and is looking for it in the log."""
    delivery: Reception

    @model_validator(mode="after")
    def _check_sums(self) -> Self:
        if self.wins + self.draws + self.losses != self.round:
            raise PydanticCustomError("sum", "wins, draws and losses do not add up to the round")
        if max(self.total, self.opponent_total) > MOST_POINTS * self.round:
            raise PydanticCustomError("sum", "the totals are too high for that many rounds")
        return self


class Delivery(Model):
    """How the broker delivered a run."""

    seconds: Measure
    """From the start of play until both scorers had the last round, without pauses."""
    rate: Measure
    """Rounds a second achieved."""
    move: Reception
    outcome: Reception


class Result(Sealed, Verdict):
    """The exact totals of a finished run."""

    run: Id
    delivery: Delivery
    finished_at: Measure | None = None
    """Unix seconds, by the producer's clock. Null if the reporter does not say."""

    @classmethod
    def of(
        cls, state: State, totals: Verdict, receptions: Mapping[Interpretation, Reception]
    ) -> Self:
        """Return a result with these totals, and with the run's id and times from the state."""
        nonzero_seconds = max(state.elapsed, 0.001)
        delivery = Delivery(
            seconds=state.elapsed,
            rate=round(state.rounds / nonzero_seconds, 3),
            move=receptions.get("move", Reception()),
            outcome=receptions.get("outcome", Reception()),
        )
        return cls(**dict(totals), run=state.run, delivery=delivery, finished_at=state.sent_at)


class Control(Model):
    """A command for the producer."""

    action: Action
    value: Rate | None = None
    """Rounds a second or "max" for `rate`; a round for `skip-to`."""
    id: Id | None = None
    """Optional. A control with an id is obeyed once, and confirmed in `state.control`."""
    producer: Id | None = None
    """Optional. Any other producer ignores the control."""
    run: Id | None = None
    """Optional. Any other run ignores the control."""
    expires_at: Measure | None = None
    """Optional. The control is ignored after this time, on the clock of `state.sent_at`."""

    def applies_to(self, producer: str, run: str) -> bool:
        """Whether the control is meant for this producer and run. Its expiry is not checked."""
        return self.producer in (None, producer) and self.run in (None, run)

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if self.action == "rate" and self.value is None:
            raise PydanticCustomError("value", "rate needs a value")
        is_whole_number = self.value is not None and self.value != "max" and self.value % 1 == 0
        if self.action == "skip-to" and not is_whole_number:
            raise PydanticCustomError("value", "skip-to needs a whole round number")
        return self


class Status(Model):
    """Whether a role is connected. Its last will sets it to offline."""

    role: RoleName
    status: Literal["online", "offline"]


class SavingProblem(Model):
    """Why the embedded broker cannot save its retained messages. A successful save clears it."""

    cause: str


Message = CheckedTotals | State | Round | Page | Score | Result | Control | Status
