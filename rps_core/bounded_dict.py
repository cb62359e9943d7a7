"""The one bounded cache."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class BoundedDict(dict[K, V], Generic[K, V]):
    """A dict that `keep` holds to a size, by forgetting the entry of the lowest rank."""

    def __init__(self, size: int, rank: Callable[[K, V], Any]) -> None:
        super().__init__()
        self._size, self._rank = size, rank

    def keep(self, key: K, value: V) -> V:
        self[key] = value
        if len(self) > self._size:
            del self[min(self, key=lambda each: self._rank(each, self[each]))]
        return value

    def forget_below(self, rank: Any) -> None:
        for key in [key for key, value in self.items() if self._rank(key, value) < rank]:
            del self[key]
