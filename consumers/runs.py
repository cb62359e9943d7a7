"""What a long-running role remembers of each run, within bounds."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, TypeVar

FORGET_AFTER = 60.0  # seconds since the run's last message
MOST_RUNS = 1000  # beyond this, the run that has been silent for longest is forgotten

T = TypeVar("T")


class Runs(Generic[T]):
    """Forgetting is always safe: to a live run it looks like a restart, and is mended like one."""

    def __init__(self, new: Callable[[], T]) -> None:
        self._new = new
        self._runs: OrderedDict[tuple[str, str], tuple[T, float]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._runs)

    def find(self, name: str, run: str) -> T | None:
        entry = self._runs.get((name, run))
        return entry[0] if entry else None

    def touch(self, name: str, run: str, now: float) -> T:
        """The record of a run that was just heard of; a new one if need be."""
        entry = self._runs.pop((name, run), None)
        record = entry[0] if entry else self._new()
        self._runs[name, run] = record, now
        if len(self._runs) > MOST_RUNS:
            self._runs.popitem(last=False)
        return record

    def forget_silent(self, now: float) -> None:
        while self._runs and now - next(iter(self._runs.values()))[1] > FORGET_AFTER:
            self._runs.popitem(last=False)
