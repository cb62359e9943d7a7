"""A dict with a size limit, used for every cache."""

import heapq
from collections.abc import Callable
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(dict[K, V]):
    """A dict that holds at most `size` entries, provided that they are added with `keep`.

    When it is full, `keep` evicts the entries for which `priority(key, value)` is lowest.
    """

    def __init__(self, size: int, priority: Callable[[K, V], Any]) -> None:
        super().__init__()
        self._size, self._priority = size, priority

    @property
    def is_full(self) -> bool:
        return len(self) >= self._size

    def keep(self, key: K, value: V) -> list[V]:
        """Store a value, and return those that were evicted to make room."""
        lowest = []
        if self.is_full and key not in self:
            # Finding the lowest takes a pass over all entries, so it evicts 5% at a time.
            count = 1 + self._size // 20
            lowest = heapq.nsmallest(count, self, lambda each: self._priority(each, self[each]))
        self[key] = value
        return [self.pop(each) for each in lowest]

    def evict_below(self, priority: Any) -> None:
        """Remove every entry whose priority is lower than this one."""
        for key in [key for key, value in self.items() if self._priority(key, value) < priority]:
            del self[key]
