"""How everyone reads a run: in order and checked, from live rounds and from the log's pages."""

import math
from collections import OrderedDict
from collections.abc import Iterable
from itertools import islice

from rps_core.junk import Junk
from rps_core.messages import PAGE, Page, Round
from rps_core.role import Connection, Fetch, Fetched
from rps_core.rules import CODES, checksum
from rps_core.timing import HEARTBEAT, WINDOW
from rps_core.topics import page_channel

AHEAD = 40  # pages in one fetch: 25 KB, which is all that a slow link ever has to drain
TRIES = 10  # fruitless fetches in a row, over three seconds, before pages count as missing
HELD = 2 * WINDOW  # messages kept until a gap before them closes; beyond this the oldest go


def pages_for(rounds: int) -> int:
    return -(-rounds // PAGE)


class Fetcher:
    """Keeps one fetch of pages under way at most, and slows down while they are fruitless."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pending: Fetch | None = None
        self._misses = 0
        self._due_at = -math.inf

    @property
    def exhausted(self) -> bool:
        return self._misses >= TRIES

    @property
    def due_at(self) -> float:
        return math.inf if self.pending else self._due_at

    def ask(self, numbers: Iterable[int]) -> Fetch:
        few = islice(numbers, 1 if self.exhausted else AHEAD)
        self.pending = Fetch(self.name, tuple(map(page_channel, few)))
        return self.pending

    def settle(self, fruitful: bool, now: float) -> None:
        self.pending = None
        self._misses = 0 if fruitful else min(self._misses + 1, TRIES)
        self._due_at = now if fruitful else now + min(0.02 * 2**self._misses, HEARTBEAT)

    def reset(self) -> None:
        self.pending, self._misses = None, 0


class Cursor:
    """Takes round n only after round n-1, and only if the checksum fits."""

    def __init__(self, name: str, junk: Junk) -> None:
        self.round = self.checksum = 0
        self.seen = 0  # the last round that is known to have been sent
        self.from_log = self.duplicates = 0
        self.fetcher = Fetcher(name)
        self._junk = junk
        self._early: OrderedDict[int, Round | Page] = OrderedDict()  # by their first round
        self._asked_at = 0  # the round that it stood at

    @property
    def behind(self) -> bool:
        return self.seen > self.round

    def take(self, message: Round | Page, now: float) -> bytes:
        """The codes of the rounds that are next, with any that had waited for them."""
        taken = self._take(message, now)
        while self._early and (early := self._early.pop(self.round + 1, None)):
            taken += self._take(early, now)
        return taken

    def fetch(self, now: float) -> list[Fetch]:
        """Ask for the pages that it lacks, if that is due."""
        if not self.behind or now < self.fetcher.due_at:
            return []
        self._asked_at = self.round
        return [self.fetcher.ask(range(self.round // PAGE, pages_for(self.seen)))]

    def follow_link(self, event: Connection | Fetched, now: float) -> None:
        if isinstance(event, Connection):
            self.fetcher.reset()
        elif event.fetch == self.fetcher.pending:
            self.fetcher.settle(self.round > self._asked_at, now)

    def _take(self, message: Round | Page, now: float) -> bytes:
        if isinstance(message, Round):
            first, codes = message.round, CODES[message.opponent, message.advice]
            self.duplicates += first <= self.round
        else:
            first, codes = message.first, message.codes.encode()
        last = first + len(codes) - 1
        self.seen = max(self.seen, last)
        if first > self.round + 1:
            self._early[first] = message
            if len(self._early) > HELD:
                self._early.popitem(last=False)
            return b""
        if not (new := codes[self.round + 1 - first :]):
            return b""
        if checksum(new, self.checksum) != message.checksum:
            self._junk.note(self.fetcher.name, f"the checksum at round {last} does not fit", now)
            return b""
        self.round, self.checksum = last, message.checksum
        self.from_log += len(new) if isinstance(message, Page) else 0
        return new
