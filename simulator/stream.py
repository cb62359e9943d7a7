"""One run's rounds on their way to the scorers: the window and the resends."""

import math

from rps_core.messages import Resend, RoleName, Round, Score
from rps_core.role import HEARTBEAT, WINDOW
from rps_core.rules import INTERPRETATIONS, LETTERS, Interpretation
from simulator.guide import Guide

CHUNK = 10_000  # rounds in one resend


class Stream:
    def __init__(self, guide: Guide, run: str, sent: int = 0) -> None:
        self.guide = guide
        self.run = run
        self.sent = sent
        self.scored = 0  # by the slower scorer
        self._positions: dict[Interpretation, int] = {}  # of the scorers that have answered
        self._resent: dict[Interpretation, tuple[int, float]] = {}  # the last chunk's end and time

    @property
    def started(self) -> bool:
        return len(self._positions) == len(INTERPRETATIONS)

    @property
    def has_room(self) -> bool:
        return self.started and self.sent < min(len(self.guide), self.scored + WINDOW)

    def awaited(self) -> tuple[RoleName, ...]:
        """The roles that owe the run its next step."""
        if not self.started:
            return tuple(each for each in INTERPRETATIONS if each not in self._positions)
        if self.scored < self.sent:
            return tuple(each for each in INTERPRETATIONS if self._positions[each] == self.scored)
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

    def acknowledge(self, score: Score, now: float) -> Resend | None:
        """Note where a scorer stands, and return the rounds that it is missing."""
        self._positions[score.interpretation] = score.round  # it falls if the scorer lost its tally
        self.sent = max(self.sent, score.round)  # a producer before us may have sent more
        if self.started:
            self.scored = min(self._positions.values())
        if not score.behind or score.round == self.sent:
            return None
        end, resent_at = self._resent.get(score.interpretation, (0, -math.inf))
        if score.round < end and now - resent_at < HEARTBEAT / 2:
            return None  # they are on their way
        end = min(self.sent, score.round + CHUNK)
        self._resent[score.interpretation] = end, now
        return Resend(
            run=self.run,
            interpretation=score.interpretation,
            first=score.round + 1,
            codes=self.guide.codes[score.round : end].decode(),
            checksum=self.guide.checksum(end),
        )
