"""One run's rounds on their way to the scorers, within a window."""

from rps_core.messages import RoleName, Round, Score
from rps_core.rules import INTERPRETATIONS, LETTERS, Interpretation
from rps_core.timing import WINDOW
from simulator.guide import Guide


class Stream:
    def __init__(self, guide: Guide, run: str, sent: int = 0) -> None:
        self.guide = guide
        self.run = run
        self.sent = sent
        self.scored = 0  # by the slower scorer
        self.window = WINDOW
        self.elapsed = 0.0  # seconds of play
        self._scores: dict[Interpretation, Score] = {}  # of the scorers that have answered

    @property
    def started(self) -> bool:
        return len(self._scores) == len(INTERPRETATIONS)

    @property
    def has_room(self) -> bool:
        return self.started and self.sent < min(len(self.guide), self.scored + self.window)

    @property
    def all_sent(self) -> bool:
        return self.started and self.sent == len(self.guide)

    @property
    def needs_log(self) -> bool:
        return any(score.behind for score in self._scores.values())

    def awaited(self) -> tuple[RoleName, ...]:
        """The roles that owe the run its next step."""
        if not self.started:
            return tuple(each for each in INTERPRETATIONS if each not in self._scores)
        if self.scored < self.sent:
            return tuple(
                each for each in INTERPRETATIONS if self._scores[each].round == self.scored
            )
        return ("reporter",) if self.scored == len(self.guide) else ()

    def next_round(self, sent_at: float) -> Round:
        opponent, advice = LETTERS[self.guide.codes[self.sent]]
        self.sent += 1
        return Round(
            run=self.run,
            round=self.sent,
            opponent=opponent,
            advice=advice,
            checksum=self.guide.checksum(self.sent),
            sent_at=sent_at,
        )

    def fits(self, score: Score) -> bool:
        return score.round <= len(self.guide) and score.checksum == self.guide.checksum(score.round)

    def acknowledge(self, score: Score) -> None:
        self._scores[score.interpretation] = score  # its round falls if the scorer lost its tally
        self.sent = max(self.sent, score.round)  # a producer before us may have sent more
        if self.started:
            self.scored = min(each.round for each in self._scores.values())
