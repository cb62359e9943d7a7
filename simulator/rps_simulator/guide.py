"""A guide in memory: a byte for each round, with the checksum and the totals after any of them."""

from rps_core.protocol.messages import State, Verdict
from rps_core.protocol.rules import (
    INTERPRETATIONS,
    NOTHING,
    Codes,
    Interpretation,
    RunningTotals,
    Totals,
    add_up,
    checksum,
    declare_winner,
)

STRIDE = 1024  # rounds between stored checksums


class Guide:
    """A guide's rounds, as the codes that `rules.py` defines. Its length is their number."""

    def __init__(self, codes: Codes) -> None:
        self.codes = codes
        self._verdict: Verdict | None = None
        # For each interpretation, the round that `totals` was last asked for, and its answer.
        self._last_totals = dict.fromkeys(INTERPRETATIONS, (0, NOTHING))
        self._checksums = [0]  # item i is the running checksum after i * STRIDE rounds
        for start in range(0, len(codes), STRIDE):
            self._checksums.append(checksum(codes[start : start + STRIDE], self._checksums[-1]))

    def __len__(self) -> int:
        return len(self.codes)

    def checksum(self, rounds: int) -> int:
        """Return the running checksum after that many rounds."""
        stride = rounds // STRIDE
        return checksum(self.codes[stride * STRIDE : rounds], self._checksums[stride])

    def is_played_in(self, state: State) -> bool:
        """Whether the run with this state plays this guide."""
        return (state.rounds, state.checksum) == (len(self), self.checksum(len(self)))

    def totals(self, rounds: int, interpretation: Interpretation) -> Totals:
        """Return the true totals after that many rounds.

        It works forwards or backwards from its last answer, so a call costs no more in a long
        guide than in a short one.
        """
        start, totals = self._last_totals[interpretation]
        if rounds >= start:
            totals = add_up(self.codes[start:rounds], interpretation, totals)
        else:
            undone = add_up(self.codes[rounds:start], interpretation)
            totals = Totals(**{key: value - getattr(undone, key) for key, value in totals})
        self._last_totals[interpretation] = rounds, totals
        return totals

    def running_totals(self, rounds: int) -> RunningTotals:
        """Return the true totals after that many rounds, under both interpretations."""
        move, outcome = self.totals(rounds, "move"), self.totals(rounds, "outcome")
        return RunningTotals(round=rounds, move=move, outcome=outcome)

    def verdict(self) -> Verdict:
        """Return the true totals of the whole guide."""
        if self._verdict is None:
            self._verdict = Verdict(
                rounds=len(self),
                move=declare_winner(self.totals(len(self), "move")),
                outcome=declare_winner(self.totals(len(self), "outcome")),
            )
        return self._verdict
