"""Keeps a run's log on the broker: writes each page, reads it back, and mends what is wrong."""

import math
from collections.abc import Iterable

from rps_core.cursor import AHEAD, Fetcher, pages_for
from rps_core.messages import PAGE, Page
from rps_core.role import Connection, Effect, Event, Fetched
from rps_core.topics import Envelope, page_channel
from simulator.guide import Guide

BLIND = 4000  # old pages removed unseen, which fits the link's buffer; checking finds the rest


class LogWriter:
    """A page past the last round written is right only if it is absent, so old runs go too."""

    def __init__(self, name: str, run: str, guide: Guide, written: int = 0) -> None:
        self.written = written  # rounds
        self.removed: set[int] = set()
        self._name, self._run, self._guide = name, run, guide
        self._fetcher = Fetcher(name)
        self._doubted: set[int] = set()
        self._expected: dict[int, Page | None] = {}  # of the fetch under way
        self._found: dict[int, Page] = {}
        self.doubt_all()

    @property
    def whole(self) -> bool:
        return not self._doubted

    @property
    def refused(self) -> bool:
        """Whether the broker has failed to keep a page, however often it was written."""
        return self._fetcher.exhausted

    @property
    def wake_at(self) -> float:
        return math.inf if self.whole else self._fetcher.due_at

    def doubt(self, numbers: Iterable[int]) -> None:
        self._doubted.update(numbers)

    def doubt_all(self) -> None:
        self.doubt(range(pages_for(self.written) + 1))

    def remove_old(self, rounds: int) -> list[Envelope]:
        """Remove the pages of an earlier run that sent this many rounds."""
        count = min(pages_for(rounds), BLIND)
        self.doubt([count])  # its last state may have told of fewer than it wrote
        return [self._envelope(number) for number in range(count)]

    def write(self, rounds: int) -> list[Envelope]:
        """Extend the log to this many rounds."""
        if rounds <= self.written:
            return []
        numbers = range(self.written // PAGE, pages_for(rounds))
        self.written = rounds
        self.doubt(numbers)
        if rounds == len(self._guide):
            self.doubt_all()  # it is about to be left alone for good
        return [self._envelope(number) for number in numbers]

    def rewrite_doubted(self) -> list[Envelope]:
        """For when there is no time left to check."""
        return [self._envelope(number) for number in sorted(self._doubted) if self._page(number)]

    def receive(self, event: Event, now: float) -> list[Envelope]:
        match event:
            case Envelope(message=Page() as page, stored=True) if page.number in self._doubted:
                self._found[page.number] = page
            case Fetched(fetch) if fetch == self._fetcher.pending:
                return self._mend(now)
            case Connection(up=True):  # perhaps to a broker that has forgotten everything
                self._fetcher.settle(False, now)  # or to one that hangs up on each page
                self._found.clear()
                self.doubt_all()
        return []

    def tick(self, now: float) -> list[Effect]:
        if now < self.wake_at:
            return []
        numbers = sorted(self._doubted)
        fetch = self._fetcher.ask(numbers)
        self._expected = {each: self._page(each) for each in numbers[: len(fetch.channels)]}
        return [fetch]

    def _mend(self, now: float) -> list[Envelope]:
        wrong = []
        for number, expected in self._expected.items():
            if self._found.pop(number, None) != expected:
                wrong.append(number)
            elif expected == self._page(number):  # or it has grown since
                self._doubted.remove(number)
        self._fetcher.settle(min(self._expected) not in wrong, now)
        if wrong:  # what befell these may have befallen those that follow
            self.doubt(range(wrong[-1], wrong[-1] + AHEAD))
        self.removed.update(number for number in wrong if self._page(number) is None)
        return [self._envelope(number) for number in wrong]

    def _page(self, number: int) -> Page | None:
        start, end = number * PAGE, min((number + 1) * PAGE, self.written)
        if start >= end:
            return None
        codes = self._guide.codes[start:end].decode()
        return Page(run=self._run, first=start + 1, codes=codes, checksum=self._guide.checksum(end))

    def _envelope(self, number: int) -> Envelope:
        return Envelope(self._name, page_channel(number), self._page(number))
