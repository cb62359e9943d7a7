"""Remembers the runs that Play all has started.

They begin many times a second, and only bring back results. So they are left out of what is playing
and what played last: no page follows them, or makes a race of them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from rps_web.records import RecordStore


class BackgroundRuns:
    def __init__(self, store: RecordStore) -> None:
        self._store = store
        self._runs: set[str] = set()
        self._starting: list[tuple[str, set[str]]] = []  # a name, and the runs that it had before

    @contextmanager
    def starting(self, name: str) -> Iterator[None]:
        """Count any run that this server starts under the name during the block.

        A poll can see the run before the request that starts it has returned its id.
        """
        before = self._recorded_runs(name)
        self._starting.append((name, before))
        try:
            yield
        finally:
            self._starting.remove((name, before))
            self._runs |= self._recorded_runs(name) - before
            self._runs &= self._store.guides.keys()  # so that there are never more than records

    def includes(self, name: str, run: str) -> bool:
        return run in self._runs or any(
            each == name and run in self._recorded_runs(name) - before
            for each, before in self._starting
        )

    def _recorded_runs(self, name: str) -> set[str]:
        return set(self._store.names.get(name, ()))
