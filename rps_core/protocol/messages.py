"""Every payload on the wire. Their docstrings also describe them in docs/asyncapi.json."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import PydanticCustomError

from rps_core.protocol.model import Count, Model, Sealed, fields
from rps_core.protocol.rules import Advice, Final, Interpretation, Opponent, Play, Totals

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

_SEALED_TOTALS = "total opponent_total wins draws losses"
_SEALED_FINAL = fields(f"{_SEALED_TOTALS} winner")
_SEALED_VERDICT = fields("rounds", move=_SEALED_FINAL, outcome=_SEALED_FINAL)
_SEALED_RECEPTION = fields("resent duplicates p50_ms p99_ms")


class Verdict(Model):
    """A whole guide's totals under both interpretations."""

    rounds: Position
    move: Final
    outcome: Final

    def totals_checksum(self) -> int:
        """A CRC-32 of the totals alone, so a result has the same one as its guide's verdict."""
        return self.crc(_SEALED_VERDICT)


class State(Sealed):
    """A run's phase and progress. The producer repeats it as a heartbeat."""

    # A damaged `phase` fails validation anyway, and no total depends on `reason` or `started_at`.
    SEALED_FIELDS = fields(
        "run rounds checksum sent scored rate skip_to elapsed loop waiting_for producer sent_at "
        "control"
    )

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
    """When that producer took the name, in Unix seconds. If two compete, the earlier wins."""
    sent_at: Measure
    """Unix seconds. For one producer it always rises, even if the clock is set back."""
    control: Id | None
    """The `id` of the last control that was obeyed."""
    totals: Verdict | None = None
    """The guide's true totals in the phases `ended` and `finished`; else null."""
    totals_checksum: Count | None = None
    """When `finished`: a CRC-32 of `totals`, which the seal does not cover and nothing repeats."""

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
        if result.run != self.run or self.phase not in ("ended", "finished"):
            return False
        if self.totals is None and self.totals_checksum is None:
            # An earlier release gives nothing to compare with. But an `ended` state that has the
            # second key is of this release, and has lost its totals to damage.
            return self.phase == "finished" or "totals_checksum" not in self.model_fields_set
        # Either field may be damaged, and an unsealed result could be wrong in the same way.
        from_totals = result.arrived_sealed and self.totals and self.totals.totals_checksum()
        return result.totals_checksum() in (self.totals_checksum, from_totals)

    def finished_result(self, receptions: Mapping[Interpretation, "Reception"]) -> "Result | None":
        """The result of a finished run, made from this state if its totals are undamaged."""
        if self.phase != "finished" or self.totals is None:
            return None
        result = Result.of(self, self.totals, receptions)
        return result if self.confirms(result) else None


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

    SEALED_FIELDS = fields(
        f"{_SEALED_TOTALS} run interpretation round checksum behind",
        last=fields("shape opponent_shape outcome points opponent_points"),
        delivery=_SEALED_RECEPTION,
    )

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

    SEALED_FIELDS = _SEALED_VERDICT | fields(
        "run finished_at",
        delivery=fields("seconds rate", move=_SEALED_RECEPTION, outcome=_SEALED_RECEPTION),
    )

    run: Id
    delivery: Delivery
    finished_at: Measure | None = None
    """Unix seconds, by the producer's clock. Null in a result of 0.1.0."""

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
    built_in: bool = False
    """True for rps-live's own roles."""


Message = State | Round | Page | Score | Result | Control | Status
