"""The reporter: it publishes a run's result once both scorers have scored the whole guide."""

from collections.abc import Callable

from rps_consumers.run_table import FORGET_AFTER, RunRecord, RunTable
from rps_core.protocol.messages import Result, Score, State, Verdict
from rps_core.protocol.role import Event, Role
from rps_core.protocol.rules import INTERPRETATIONS, Interpretation, declare_winner
from rps_core.protocol.topics import SCORE_CHANNELS, Envelope


class Report(RunRecord):
    """What the reporter keeps of one run: each scorer's latest score, and then the result."""

    def __init__(self) -> None:
        super().__init__()
        self.scores: dict[Interpretation, Score] = {}
        self.result: Result | None = None

    def has_final_score(self, interpretation: Interpretation) -> bool:
        """Whether that scorer's score covers the whole guide, and has the producer's totals."""
        state, score = self.state, self.scores.get(interpretation)
        if state is None or score is None:
            return False
        is_complete = (score.round, score.checksum) == (state.rounds, state.checksum)
        # The totals are compared too, since a scorer may run twice and one copy may be wrong.
        true_totals = getattr(state.totals, interpretation, None)  # None until the run has ended
        return is_complete and declare_winner(score) == true_totals


class Reporter(Role):
    """Publishes a run's result, and repeats it with each heartbeat until the run is over."""

    def __init__(self, announce: Callable[[str, Result], None] = lambda name, result: None) -> None:
        """`announce` is called with a tournament's name and each new result."""
        super().__init__("reporter", ["state", *SCORE_CHANNELS])
        self.runs = RunTable(lambda name: Report())
        self._announce = announce

    def receive(self, event: Event, now: float) -> list[Envelope]:
        match event:
            case Envelope(message=Score() as score):
                report = self.runs.touch(event.name, score.run, now)
                # Once a final score is known to be right, no later score replaces it.
                if not (_has_ended(report.state) and report.has_final_score(score.interpretation)):
                    report.scores[score.interpretation] = score
                if report.result is None:
                    return self._publish_if_ready(event.name, report)
            case Envelope(message=State() as state):
                report = self.runs.touch(event.name, state.run, now)
                if report.update(state, event.stored, "reporter"):
                    return self._publish_if_ready(event.name, report)
        return []

    def tick(self, now: float) -> list[Envelope]:
        self.wake_at = now + FORGET_AFTER / 2
        self.runs.evict_below(now - FORGET_AFTER)
        return []

    def _publish_if_ready(self, name: str, report: Report) -> list[Envelope]:
        """Return the result, once the run has ended and both final scores are here."""
        if report.state is None or not _has_ended(report.state):
            return []
        if report.result is None:
            if not all(map(report.has_final_score, INTERPRETATIONS)):
                return []
            report.result = _result_from_scores(report.state, report.scores)
            self._announce(name, report.result)
        return [Envelope(name, "result", report.result)]


def _has_ended(state: State | None) -> bool:
    """Whether the producer has written the log, and has both scorers' last acknowledgements."""
    return state is not None and state.phase == "ended" and state.scored >= state.rounds


def _result_from_scores(state: State, scores: dict[Interpretation, Score]) -> Result:
    move, outcome = (declare_winner(scores[each]) for each in INTERPRETATIONS)
    totals = Verdict(rounds=state.rounds, move=move, outcome=outcome)
    return Result.of(state, totals, {each: score.delivery for each, score in scores.items()})
