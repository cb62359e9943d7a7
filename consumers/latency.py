"""Percentiles of any number of latencies, in bounded memory."""

import math
from collections import Counter

STEP = 1.05  # each bucket is this much wider than the one before, which bounds the error
FLOOR = 1e-5  # seconds; also stands in for the negative times that unequal clocks give


class Latencies:
    def __init__(self) -> None:
        self._buckets: Counter[int] = Counter()

    def add(self, seconds: float) -> None:
        self._buckets[round(math.log(max(seconds, FLOOR), STEP))] += 1

    def percentile_ms(self, percent: float) -> float | None:
        remaining = self._buckets.total() * percent / 100
        for bucket in sorted(self._buckets):
            remaining -= self._buckets[bucket]
            if remaining <= 0:
                return round(1000 * STEP**bucket, 2)
        return None
