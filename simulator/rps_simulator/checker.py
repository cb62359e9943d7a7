"""Checks every score and result against the guide, so that no run finishes with wrong totals.

Anyone may write a scorer, and its messages need no seal. So one wrong message may be wrong
arithmetic, or only damage on the way. The checker tells them apart by repetition: the run holds
back further rounds and asks again, and a role that keeps giving the same wrong answer is at fault.

One score may cover many rounds, in which errors could cancel. But there are only nine kinds of
round, A X to C Z. So a scorer of the user's own must give a score just after the first round of
each kind. These points are called probes. The other rounds since the last probe are of kinds that
it has got right, so a wrong rule fails at the first round that shows it.
"""

from dataclasses import dataclass

from rps_core.protocol.messages import ROLES, Result, RoleName, Score
from rps_core.protocol.model import Model
from rps_core.protocol.rules import LETTERS, PLAYS
from rps_simulator.guide import Guide

# A role is at fault once it gives the same wrong answer this often, with no right one between.
REPEATS = 3


@dataclass(frozen=True)
class Mismatch:
    """A field of a score or result that differs from what the guide gives."""

    role: RoleName
    round: int
    field: str
    found: object
    expected: object

    def __str__(self) -> str:
        return (
            f"{ROLES[self.role]} is wrong at round {self.round}: "
            f"its {self.field} is {self.found}, but the guide gives {self.expected}"
        )


class Checker:
    """Compares one run's scores and result with the guide, and counts each role's wrong answers."""

    def __init__(self, guide: Guide, sent: int) -> None:
        """`sent` is how many rounds were published before this producer took the run over."""
        self.confirmed: Mismatch | None = None  # the first mismatch of a role that is at fault
        self._guide = guide
        first_indexes = (guide.codes.find(code, sent) for code in LETTERS)
        self._probes = sorted(index + 1 for index in first_indexes if index >= 0)  # rounds
        # For each role, these hold the mismatches since its last right message.
        self._first_mismatch: dict[RoleName, Mismatch] = {}
        self._counts: dict[RoleName, dict[Mismatch, int]] = {}

    @property
    def suspect(self) -> RoleName | None:
        """A scorer whose latest score was wrong. The run sends no rounds until it answers again.

        The reporter is never one, since it answers only after the last round.
        """
        return next((role for role in self._first_mismatch if role != "reporter"), None)

    def next_probe(self, scored: int) -> int | None:
        """Return the first probe after round `scored`, or None if there is no more."""
        return next((each for each in self._probes if each > scored), None)

    def check_score(self, score: Score) -> Mismatch | None:
        """Return what is wrong with this score, or None. A repeated fault sets `confirmed`."""
        return self._record(score.interpretation, self._compare_score(score))

    def check_result(self, result: Result) -> Mismatch | None:
        """Return what is wrong with this result, or None. A repeated fault sets `confirmed`."""
        expected = self._guide.verdict()
        return self._record("reporter", _compare("reporter", expected.rounds, result, expected))

    def _record(self, role: RoleName, mismatch: Mismatch | None) -> Mismatch | None:
        """Count a role's mismatch, or forget its earlier ones if there is none. Return it."""
        if mismatch is None:
            self._first_mismatch.pop(role, None)
            self._counts.pop(role, None)
            return None
        first = self._first_mismatch.setdefault(role, mismatch)
        counts = self._counts.setdefault(role, {})
        counts[mismatch] = counts.get(mismatch, 0) + 1
        if counts[mismatch] >= REPEATS:
            self.confirmed = first
        return mismatch

    def _compare_score(self, score: Score) -> Mismatch | None:
        guide, role, number = self._guide, score.interpretation, score.round
        if number > len(guide):
            return Mismatch(role, number, "round", number, f"at most {len(guide)}")
        if score.checksum != (checksum := guide.checksum(number)):
            return Mismatch(role, number, "checksum", score.checksum, checksum)
        if mismatch := _compare(role, number, score, guide.totals(number, role)):
            return mismatch
        if score.last and number:
            return _compare(role, number, score.last, PLAYS[role][guide.codes[number - 1]], "last.")
        return None


def _compare(
    role: RoleName, number: int, found: Model, expected: Model, path: str = ""
) -> Mismatch | None:
    """Return the first field of `expected`, at any depth, that has another value in `found`."""
    for key, value in vars(expected).items():
        other = getattr(found, key)
        if isinstance(value, Model):
            if mismatch := _compare(role, number, other, value, f"{path}{key}."):
                return mismatch
        elif other != value:
            return Mismatch(role, number, path + key, other, value)
    return None
