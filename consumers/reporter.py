"""The reporter: publishes a run's result once both scorers have the whole guide."""

from collections.abc import Callable
from dataclasses import dataclass, field

from consumers.runs import FORGET_AFTER, Runs
from rps_core.messages import Delivery, Result, Score, State
from rps_core.role import Event, Role
from rps_core.rules import INTERPRETATIONS, Interpretation, declare_winner
from rps_core.topics import Envelope


@dataclass
class Report:
    scores: dict[Interpretation, Score] = field(default_factory=dict)
    ended: State | None = None  # a live heartbeat which says that every round was scored
    result: Result | None = None
    over: bool = False


class Reporter(Role):
    def __init__(self, announce: Callable[[str, Result], None] = lambda name, result: None) -> None:
        """`announce` is called with a tournament's name and each new result."""
        super().__init__("reporter", ["state", "score/move", "score/outcome"])
        self.runs = Runs(Report)
        self._announce = announce

    def receive(self, event: Event, now: float) -> list[Envelope]:
        match event:
            case Envelope(message=Score() as score):
                report = self.runs.touch(event.name, score.run, now)
                report.scores[score.interpretation] = score
                if report.result is None:
                    return self._answer(event.name, report)
            case Envelope(message=State() as state):
                report = self.runs.touch(event.name, state.run, now)
                report.over |= state.final
                if state.phase == "ended" and state.scored == state.rounds and not event.stored:
                    report.ended = state
                    return self._answer(event.name, report)
        return []

    def tick(self, now: float) -> list[Envelope]:
        self.wake_at = now + FORGET_AFTER / 2
        self.runs.forget_silent(now)
        return []

    def _answer(self, name: str, report: Report) -> list[Envelope]:
        if report.over or report.ended is None:
            return []
        if report.result is None:
            report.result = _result(report.ended, report.scores)
            if report.result is None:
                return []
            self._announce(name, report.result)
        return [Envelope(name, "result", report.result)]


def _result(state: State, scores: dict[Interpretation, Score]) -> Result | None:
    """The result, if both scores cover exactly the producer's guide."""
    for interpretation in INTERPRETATIONS:
        score = scores.get(interpretation)
        if score is None or (score.round, score.checksum) != (state.rounds, state.checksum):
            return None
    return Result(
        run=state.run,
        rounds=state.rounds,
        move=declare_winner(scores["move"]),
        outcome=declare_winner(scores["outcome"]),
        delivery=Delivery(
            seconds=state.elapsed,
            rate=round(state.rounds / max(state.elapsed, 0.001), 3),
            move=scores["move"].delivery,
            outcome=scores["outcome"].delivery,
        ),
    )
