"""What a viewer knows of one run: its latest scores, and its result once that is verified.

A reporter's result is only a claim. It counts once the producer's state confirms its totals.
"""

from rps_core.protocol.messages import Result, Score, State, Verdict
from rps_core.protocol.rules import Interpretation, RunningTotals, Totals, declare_winner

RECENT = 5  # scores kept to show the last rounds, and heartbeats kept to measure the rate


class RunView:
    __slots__ = ("claim", "result", "run", "scores")

    def __init__(self, run: str | None = None) -> None:
        self.run = run
        self.scores: dict[Interpretation, list[Score]] = {}
        self.claim: Result | None = None  # the latest result message
        self.result: Result | None = None

    def add(self, score: Score) -> bool:
        """Keep a score unless it is a repeat or late. Return whether it was new."""
        scores = self.scores.setdefault(score.interpretation, [])
        if scores and score.round <= scores[-1].round:
            return False
        scores[:] = [*scores[1 - RECENT :], score]
        return True

    def verify(self, state: State) -> None:
        """Call it after each new claim, and each new state of this run."""
        if state.cut_short:
            self.result = None
        elif self.result is None and self.claim and state.confirms(self.claim):
            self.result = self.claim

    def recover_result(self, state: State) -> None:
        """Take the totals from a finished state, since the broker has no true result."""
        receptions = {each: scores[-1].delivery for each, scores in self.scores.items()}
        self.result = self.result or state.finished_result(receptions)

    def checked(self, state: State) -> Verdict | RunningTotals | None:
        """Once the run is over, the totals that its producer vouches for."""
        return self.result or (state.totals if state.phase == "finished" else state.checked)

    def recent(self, interpretation: Interpretation, state: State) -> list[Score]:
        """The latest scores, oldest first. Once the run is over, only those that were checked."""
        scores = self.scores.get(interpretation, [])
        if (checked := self.checked(state)) is None:
            return list(scores)
        true: Totals = getattr(checked, interpretation)
        # Our own scorer's earlier scores were checked on the way. Anyone else's may not have been.
        return [
            score
            for score in scores
            if declare_winner(score) == declare_winner(true)
            or (score.is_from_rps_live and score.round < true.wins + true.draws + true.losses)
        ]
