"""Generates a random guide from a seed."""

import random
from collections.abc import Iterator, Sequence
from itertools import product

from rps_core.protocol.rules import ADVICE, OPPONENTS

LINES = [f"{opponent} {advice}\n" for opponent, advice in product(OPPONENTS, ADVICE)]
BLOCK = 2**14  # rounds in each piece of text that is yielded


def generate(
    rounds: int,
    seed: int,
    opponent: Sequence[float] = (1, 1, 1),
    advice: Sequence[float] = (1, 1, 1),
) -> Iterator[str]:
    """Yield a guide's text in blocks. The weights are for A, B, C and for X, Y, Z."""
    randomness = random.Random(seed)
    # Each weight is scaled to at most 1, so that the product of two large ones cannot overflow.
    weights = [a / max(opponent) * (b / max(advice)) for a, b in product(opponent, advice)]
    for start in range(0, rounds, BLOCK):
        yield "".join(randomness.choices(LINES, weights, k=min(BLOCK, rounds - start)))
