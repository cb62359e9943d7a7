"""Every payload on the wire. Their docstrings also describe them in docs/asyncapi.json."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from rps_core.protocol.model import Count, Model, Sealed
from rps_core.protocol.rules import (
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
Position = Annotated[int, Field(ge=1, lt=2**40)]
Measure = Annotated[float, Field(ge=0, lt=2**53)]

PAGE = 500  # rounds on a full page of the log, which keeps its packet under 1 KiB
SLOWEST_RATE = 0.001
Rate = Annotated[float, Field(ge=SLOWEST_RATE, allow_inf_nan=False)] | Literal["max"]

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
        return (self.rounds, self.move, self.outcome) == (other.rounds, other.move, other.outcome)


class CheckedTotals(Model):
    """Both interpretations' totals at the last round that the producer has checked."""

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
    """New for each playing of a guide."""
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
    """Rounds a second."""
    skip_to: Count
    """Rounds up to this one go at full speed, even in a pause."""
    elapsed: Measure
    """Seconds of play so far, without pauses."""
    loop: bool
    """Whether another run follows when this one finishes."""
    waiting_for: tuple[RoleName, ...]
    """The roles that are holding the run up."""
    reason: Annotated[str, Field(max_length=1000)] | None
    """Why the run stopped or failed, or what is wrong with a role that it waits for."""
    producer: Id
    """New for each producer process."""
    started_at: float
    """When that producer took the name, in Unix seconds."""
    sent_at: Measure
    """Unix seconds. For one producer it always rises, even if the clock is set back."""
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
        return self.phase == "finished" or self.cut_short

    @property
    def cut_short(self) -> bool:
        return self.phase in ("stopped", "failed")

    @property
    def holds_name(self) -> bool:
        """Whether its producer still holds the lease on the name, so more heartbeats are due."""
        return not self.final or (self.loop and self.phase == "finished")

    def confirms(self, result: "Result") -> bool:
        """Whether this state shows that the result is the true one of its run."""
        if result.run != self.run:
            return False
        # A finished state that was stored before 0.4.0 has no totals to compare with.
        return self.totals.agrees_with(result) if self.totals else self.phase == "finished"

    def finished_result(self, receptions: Mapping[Interpretation, "Reception"]) -> "Result | None":
        """The result of a finished run, made from this state."""
        is_finished = self.phase == "finished"
        return Result.of(self, self.totals, receptions) if is_finished and self.totals else None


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
    codes: Annotated[str, Field(pattern=r"^[1-9]+$", max_length=PAGE)]
    """A digit for each round: 1 for A X, 2 for A Y, up to 9 for C Z."""
    checksum: Count
    """The running checksum at the page's last round."""

    @property
    def number(self) -> int:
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
    """One interpretation's totals after `round` rounds: update, acknowledgement and checkpoint."""

    run: Id
    interpretation: Interpretation
    round: Count
    last: Play | None
    """The latest round; null before the first."""
    checksum: Count
    behind: bool
    """True if the scorer has missed the next round, and is looking for it in the log."""
    delivery: Reception

    @model_validator(mode="after")
    def _check_sums(self) -> Self:
        if self.wins + self.draws + self.losses != self.round:
            raise PydanticCustomError("sum", "wins, draws and losses do not add up to the round")
        if max(self.total, self.opponent_total) > 9 * self.round:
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
        """The result of the run that has reached this state."""
        delivery = Delivery(
            seconds=state.elapsed,
            rate=round(state.rounds / max(state.elapsed, 0.001), 3),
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
        return self.producer in (None, producer) and self.run in (None, run)

    @model_validator(mode="after")
    def _check_value(self) -> Self:
        if self.action == "rate" and self.value is None:
            raise PydanticCustomError("value", "rate needs a value")
        if self.action == "skip-to" and (
            self.value is None or self.value == "max" or self.value % 1
        ):
            raise PydanticCustomError("value", "skip-to needs a whole round number")
        return self


class Status(Model):
    """Whether a role is connected. Its last will sets it to offline."""

    role: RoleName
    status: Literal["online", "offline"]


class SavingProblem(Model):
    """Why the embedded broker cannot save its retained messages. It is cleared once it can."""

    cause: str


Message = CheckedTotals | State | Round | Page | Score | Result | Control | Status
