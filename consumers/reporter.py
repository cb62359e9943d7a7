"""The reporter: publishes a run's result once both scorers have the whole guide."""

from collections.abc import Callable

from consumers.runs import FORGET_AFTER, Record, Runs
from rps_core.messages import Delivery, Result, Score, State
from rps_core.role import Event, Role
from rps_core.rules import INTERPRETATIONS, Interpretation, declare_winner
from rps_core.topics import Envelope


class Report(Record):
    def __init__(self) -> None:
        super().__init__()
        self.scores: dict[Interpretation, Score] = {}
        self.result: Result | None = None


class Reporter(Role):
    def __init__(self, announce: Callable[[str, Result], None] = lambda name, result: None) -> None:
        """`announce` is called with a tournament's name and each new result."""
        super().__init__("reporter", ["state", "score/move", "score/outcome"])
        self.runs = Runs(lambda name: Report())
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
                if report.hear(state, event.stored):
                    return self._answer(event.name, report)
        return []

    def tick(self, now: float) -> list[Envelope]:
        self.wake_at = now + FORGET_AFTER / 2
        self.runs.forget_below(now - FORGET_AFTER)
        return []

    def _answer(self, name: str, report: Report) -> list[Envelope]:
        state = report.state
        if state is None or state.phase != "ended" or state.scored < state.rounds:
            return []
        if report.result is None:
            report.result = _result(state, report.scores)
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
        finished_at=state.sent_at,
        delivery=Delivery(
            seconds=state.elapsed,
            rate=round(state.rounds / max(state.elapsed, 0.001), 3),
            move=scores["move"].delivery,
            outcome=scores["outcome"].delivery,
        ),
    )
