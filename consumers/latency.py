"""Percentiles of any number of latencies, in bounded memory."""

import math
from collections import defaultdict

STEP = 1.05  # each bucket is this much wider than the one before, which bounds the error
LOG_STEP = math.log(STEP)
FLOOR = 1e-5  # seconds; also replaces the negative times that unequal clocks can give


class Latencies:
    def __init__(self) -> None:
        self._buckets = defaultdict[int, int](int)

    def add(self, seconds: float) -> None:
        self._buckets[round(math.log(seconds if seconds > FLOOR else FLOOR) / LOG_STEP)] += 1

    def percentile_ms(self, percent: float) -> float | None:
        remaining = sum(self._buckets.values()) * percent / 100
        for bucket in sorted(self._buckets):
            remaining -= self._buckets[bucket]
            if remaining <= 0:
                return round(1000 * STEP**bucket, 2)
        return None
