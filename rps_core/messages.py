"""Every payload on the wire. Their docstrings also describe them in docs/asyncapi.json."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from rps_core.rules import Advice, Count, Final, Interpretation, Model, Opponent, Play, Totals

Phase = Literal["waiting", "playing", "paused", "ended", "finished", "stopped", "failed"]
RoleName = Literal["producer", "move", "outcome", "reporter"]
Action = Literal["pause", "resume", "step", "rate", "skip-to", "stop"]
Id = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
Position = Annotated[int, Field(ge=1, lt=2**40)]
Measure = Annotated[float, Field(ge=0, lt=2**53)]

SLOWEST_RATE = 0.001
Rate = Annotated[float, Field(ge=SLOWEST_RATE)] | Literal["max"]

ROLES: dict[RoleName, str] = {
    "producer": "the producer",
    "move": "the move scorer",
    "outcome": "the outcome scorer",
    "reporter": "the reporter",
}


class State(Model):
    """Where a run stands. The producer repeats it as a heartbeat."""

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
    """Why the run stopped or failed."""
    producer: Id
    """New for each producer process."""
    started_at: float
    """When that producer took the name, in Unix seconds. Of two, the earlier keeps it."""
    sent_at: Measure
    """Unix seconds."""
    control: Id | None
    """The `id` of the last control that was obeyed."""

    @property
    def final(self) -> bool:
        return self.phase == "finished" or self.cut_short

    @property
    def cut_short(self) -> bool:
        return self.phase in ("stopped", "failed")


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


class Resend(Model):
    """Consecutive rounds that one scorer missed. Internal: it may change in any release."""

    run: Id
    interpretation: Interpretation
    first: Position
    codes: Annotated[str, Field(pattern=r"^[1-9]+$")]
    """A digit for each round."""
    checksum: Count
    """The running checksum at the last of them."""


class Reception(Model):
    """How the rounds reached one scorer."""

    resent: Count = 0
    """Rounds that it scored from a resend."""
    duplicates: Count = 0
    """Rounds that it ignored because it had scored them already."""
    p50_ms: Measure | None = None
    """Median time from publishing a round to scoring it. Resent rounds are not timed."""
    p99_ms: Measure | None = None


class Score(Totals):
    """One interpretation's totals after `round` rounds: update, acknowledgement and checkpoint."""

    run: Id
    interpretation: Interpretation
    round: Count
    last: Play | None
    """The latest round; null before the first."""
    checksum: Count
    behind: bool
    """True if the scorer has missed the next round, and needs a resend."""
    delivery: Reception

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        if self.wins + self.draws + self.losses != self.round:
            raise ValueError("wins, draws and losses do not add up to the round")
        if max(self.total, self.opponent_total) > 9 * self.round:
            raise ValueError("the totals are more than so many rounds can give")
        return self


class Delivery(Model):
    """What the broker did to a run."""

    seconds: Measure
    """From the start of play until both scorers had the last round, without pauses."""
    rate: Measure
    """Rounds a second achieved."""
    move: Reception
    outcome: Reception


class Verdict(Model):
    """A whole guide's totals under both interpretations."""

    rounds: Position
    move: Final
    outcome: Final


class Result(Verdict):
    """The exact totals of a finished run."""

    run: Id
    delivery: Delivery


class Control(Model):
    """An order for the producer."""

    action: Action
    value: Rate | None = None
    """Rounds a second or "max" for `rate`; a round for `skip-to`."""
    id: Id | None = None
    """Optional. A control with an id is obeyed once, and confirmed in `state.control`."""

    @model_validator(mode="after")
    def _has_its_value(self) -> Self:
        if self.action == "rate" and self.value is None:
            raise ValueError("rate needs a value")
        if self.action == "skip-to" and (
            self.value is None or self.value == "max" or self.value % 1
        ):
            raise ValueError("skip-to needs a whole round number")
        return self


class Status(Model):
    """Whether a role is connected. Its last will sets it to offline."""

    role: RoleName
    status: Literal["online", "offline"]


Message = State | Round | Resend | Score | Result | Control | Status
