"""How far a run has got: the rounds that are sent and scored, within a sliding window."""

from rps_core.protocol.messages import RoleName, Round, Score, State
from rps_core.protocol.rules import INTERPRETATIONS, LETTERS, Interpretation
from rps_simulator.guide import Guide


class Progress:
    """One run's counts of rounds sent and acknowledged, and its time of play."""

    def __init__(self, guide: Guide, run: str) -> None:
        self.guide = guide
        self.run = run
        self.sent = 0  # rounds published
        self.scored = 0  # rounds that both scorers have acknowledged; it falls if one starts again
        self.checked = 0  # the highest value that `scored` has had, so it never falls
        self.elapsed = 0.0  # seconds of play
        self.first_round_at: float | None = None
        self.scores: dict[Interpretation, Score] = {}  # the latest of each scorer

    def continue_from(self, earlier: State) -> None:
        """Take over the progress that an earlier producer made with this run."""
        self.sent = min(earlier.sent, len(self.guide))
        self.checked = min(earlier.scored, self.sent)
        self.elapsed = earlier.elapsed
        self.first_round_at = earlier.first_round_at

    @property
    def started(self) -> bool:
        """Whether both scorers have answered."""
        return len(self.scores) == len(INTERPRETATIONS)

    @property
    def all_sent(self) -> bool:
        return self.started and self.sent == len(self.guide)

    @property
    def needs_log(self) -> bool:
        """Whether a scorer has missed a round, and is looking for it in the log."""
        return any(score.behind for score in self.scores.values())

    def room(self, window: int) -> int:
        """Return how many rounds may be sent before the next acknowledgement."""
        limit = min(len(self.guide), self.scored + window) if self.started else 0
        return max(0, limit - self.sent)

    def awaited(self) -> tuple[RoleName, ...]:
        """Return the roles whose message the run needs next."""
        if not self.started:
            return tuple(each for each in INTERPRETATIONS if each not in self.scores)
        if self.scored < self.sent:
            return tuple(each for each in INTERPRETATIONS if self.scores[each].round == self.scored)
        return ("reporter",) if self.scored == len(self.guide) else ()

    def next_round(self, sent_at: float) -> Round:
        """Return the next round's message, and count it as sent."""
        opponent, advice = LETTERS[self.guide.codes[self.sent]]
        self.sent += 1
        self.first_round_at = self.first_round_at or sent_at
        return Round(
            run=self.run,
            round=self.sent,
            opponent=opponent,
            advice=advice,
            checksum=self.guide.checksum(self.sent),
            sent_at=sent_at,
        )

    def acknowledge(self, score: Score) -> None:
        """Record a checked score as that scorer's acknowledgement of its rounds."""
        self.scores[score.interpretation] = score  # its round falls if the scorer lost its tally
        self.sent = max(self.sent, score.round)  # the producer before us may have sent more
        if self.started:
            self.scored = min(each.round for each in self.scores.values())
            self.checked = max(self.checked, self.scored)

    def acknowledge_all(self) -> None:
        """Count every round as scored. A result proves that, even if we missed the last scores."""
        self.scored = self.checked = len(self.guide)

    def add_time(self, seconds: float) -> None:
        """Add to the time of play, unless play has not begun or every round is scored."""
        if self.started and self.scored < len(self.guide):
            self.elapsed += seconds
