"""Finds out whether a wildcard replay has listed every tournament on the broker.

When a client's queue is full, Mosquitto drops the rest of a replay without a word. So the states
are fetched again, followed in the same packet by one state that is known to exist. The list is
whole if that one comes twice, so that the end was not cut off, and both replays have the same
names, so that there were no gaps.
"""

from collections import Counter
from typing import Literal

from rps_core.protocol.messages import State
from rps_core.protocol.role import Connection, Event, Fetch, Fetched, Subscribed
from rps_core.protocol.topics import Envelope

ALWAYS_FITS = 50  # states; this many fit in a socket's buffer, so no queue is needed for them
ATTEMPTS = 3  # further replays before it concludes that the list may be short


class Listing:
    """One connection's list of names."""

    def __init__(self) -> None:
        self.verdict: Literal["whole", "short"] | None = None
        self._earlier: set[str] = set()  # in any replay before this one
        self._replayed = Counter[str]()  # in this one
        self._changing: set[str] = set()  # those that may have come or gone meanwhile
        self._fetch: Fetch | None = None
        self._attempts = 0

    def receive(self, event: Event) -> list[Fetch]:
        match event:
            case _ if self.verdict:
                pass
            case Envelope(message=State(), stored=True):
                self._replayed[event.name] += 1
            case Envelope(channel="state"):
                self._changing.add(event.name)
            case Subscribed(is_embedded=is_embedded):  # the embedded broker drops nothing
                self.verdict = "whole" if is_embedded or len(self._replayed) < ALWAYS_FITS else None
            case Connection(up=True):
                return self._replay_again()
            case Fetched(fetch) if fetch is self._fetch and fetch.then_of:
                differences = (self._earlier ^ self._replayed.keys()) - self._changing
                if self._replayed[fetch.then_of] > 1 and not differences:
                    self.verdict = "whole"
                elif self._attempts == ATTEMPTS:
                    self.verdict = "short"
                else:
                    return self._replay_again()
        return []

    def _replay_again(self) -> list[Fetch]:
        self._attempts += 1
        self._earlier.update(self._replayed)
        self._replayed.clear()
        self._fetch = Fetch("+", ("state",), min(self._earlier - self._changing or self._earlier))
        return [self._fetch]
