"""A dict with a size limit, used for every cache."""

import heapq
from collections.abc import Callable
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(dict[K, V], Generic[K, V]):
    """When it is full, `keep` first evicts the entries with the lowest priority."""

    def __init__(self, size: int, priority: Callable[[K, V], Any]) -> None:
        super().__init__()
        self._size, self._priority = size, priority

    @property
    def is_full(self) -> bool:
        return len(self) >= self._size

    def keep(self, key: K, value: V) -> list[V]:
        """Store a value, and return those that were evicted to make room."""
        evicted = self._make_room() if self.is_full and key not in self else []
        self[key] = value
        return evicted

    def evict_below(self, priority: Any) -> None:
        for key in [key for key, value in self.items() if self._priority(key, value) < priority]:
            del self[key]

    def _make_room(self) -> list[V]:
        # Finding the lowest takes a pass over all entries, so a large dict evicts 5% at a time.
        count = 1 + self._size // 20
        lowest = heapq.nsmallest(count, self, lambda each: self._priority(each, self[each]))
        return [self.pop(each) for each in lowest]
