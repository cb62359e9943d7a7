"""What a viewer knows of one run: its latest scores, and its result once that is verified.

A reporter's result is only a claim. It counts once the producer's state confirms its totals.
"""

from rps_core.protocol.messages import Result, Score, State, Verdict
from rps_core.protocol.rules import Interpretation, RunningTotals, Totals, declare_winner

RECENT = 5  # scores kept to show the last rounds, and heartbeats kept to measure the rate


class RunView:
    """One run's latest scores and its result. `run` is None until there is a run to hold."""

    __slots__ = ("claim", "result", "run", "scores")

    def __init__(self, run: str | None = None) -> None:
        self.run = run
        self.scores: dict[Interpretation, list[Score]] = {}  # the last `RECENT`, oldest first
        self.claim: Result | None = None  # the latest result message, which may be wrong
        self.result: Result | None = None  # the verified result

    def add(self, score: Score) -> bool:
        """Keep a score unless it is a repeat or late. Return whether it was new."""
        scores = self.scores.setdefault(score.interpretation, [])
        if scores and score.round <= scores[-1].round:
            return False
        scores.append(score)
        del scores[:-RECENT]
        return True

    def verify(self, state: State) -> None:
        """Accept the claim as the result if this state confirms it.

        A stopped or failed state takes any result away. Call this after each new claim, and after
        each new state of this run.
        """
        if state.cut_short:
            self.result = None
        elif self.result is None and self.claim and state.confirms(self.claim):
            self.result = self.claim

    def recover_result(self, state: State) -> None:
        """Make the result from the state's totals, if the run is finished and has no result yet.

        Call this once the broker has delivered all that it has, so that no true claim is still due.
        """
        if self.result is None:
            receptions = {each: scores[-1].delivery for each, scores in self.scores.items()}
            self.result = state.finished_result(receptions)

    def checked(self, state: State) -> Verdict | RunningTotals | None:
        """Return the totals that the producer has checked, or None until the run is over."""
        if self.result:
            return self.result
        return state.totals if state.phase == "finished" else state.checked

    def recent(self, interpretation: Interpretation, state: State) -> list[Score]:
        """Return the latest scores, oldest first. Once the run is over, only the checked ones."""
        scores = self.scores.get(interpretation, [])
        if (checked := self.checked(state)) is None:
            return list(scores)
        true_totals: Totals = getattr(checked, interpretation)
        last_checked_round = true_totals.wins + true_totals.draws + true_totals.losses
        # A score is kept if it has the true totals; `declare_winner` gives both sides one type, so
        # that they can be compared. An earlier score is kept only if it is from the built-in
        # scorer, whose scores were checked on the way. Anyone else's may not have been.
        return [
            score
            for score in scores
            if declare_winner(score) == declare_winner(true_totals)
            or (score.is_from_rps_live and score.round < last_checked_round)
        ]
