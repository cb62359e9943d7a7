"""Finds out whether a wildcard replay has listed every tournament on the broker.

Two kinds of broker leave tournaments out without a word. Mosquitto drops the rest of a long replay
when a client's queue is full. RabbitMQ replays nothing to a wildcard, so it looks empty, until a
tournament is heard live or is fetched by its name.

One check finds both. The states are fetched again by wildcard, followed in the same packet by one
state that is known to exist. The list is whole if that one comes twice, so that the wildcard works
and the end was not cut off, and both replays have the same names, so that there were no gaps.
"""

from collections import Counter
from typing import Literal

from rps_core.protocol.messages import State
from rps_core.protocol.role import Event, Fetch, Fetched, Subscribed
from rps_core.protocol.topics import Envelope

ALWAYS_FITS = 50  # states; this many fit in a socket's buffer, so no queue is needed for them
ATTEMPTS = 3  # checks that must fail before it concludes that the list is not whole

Verdict = Literal[
    "whole",
    "short",  # a long replay may have been cut short
    "no replay",  # the broker replays nothing to wildcards
    "empty",  # no tournament is known, so there is nothing to check with yet
]


class Listing:
    """One connection's list of names."""

    def __init__(self, uses_wildcard: bool) -> None:
        # It is None during the first replay, and during checks.
        self.verdict: Verdict | None = None if uses_wildcard else "whole"
        self._existing: set[str] = set()  # the names that have a state
        self._earlier: set[str] = set()  # those in any replay before this one
        self._replayed = Counter[str]()  # those in this one
        self._changing: set[str] = set()  # those that may have come or gone meanwhile
        self._began_empty = False  # whether the first replay had no state
        self._check: Fetch | None = None  # while one is in progress
        self._attempts = 0

    def receive(self, event: Event) -> None:
        match event:
            case _ if self.verdict not in (None, "empty"):
                pass
            case Envelope(channel="state"):
                self._on_state(event)
            case Subscribed(is_embedded=is_embedded):
                self._began_empty = not self._replayed
                if is_embedded or 0 < len(self._replayed) < ALWAYS_FITS:
                    self.verdict = "whole"  # the embedded broker drops nothing
                elif not self._existing:
                    self.verdict = "empty"
            case Fetched(fetch) if fetch is self._check and fetch.followed_by:
                self._check = None
                self._on_checked(fetch.followed_by)

    def start_check(self) -> list[Fetch]:
        """Return the fetch for the next check, if one is due.

        Call it only while no state is being fetched by name, which would be taken for a replay.
        """
        if self.verdict or self._check:
            return []
        if not self._existing:
            self.verdict, self._attempts = "empty", 0
            return []
        self._attempts += 1
        self._earlier.update(self._replayed)
        self._replayed.clear()
        self._check = Fetch("+", ("state",), min(self._existing - self._changing or self._existing))
        return [self._check]

    def _on_state(self, envelope: Envelope) -> None:
        if isinstance(envelope.message, State):
            self._existing.add(envelope.name)
            self.verdict = None  # if it was "empty", there is now a name to check with
        else:
            self._existing.discard(envelope.name)
        if envelope.stored:
            self._replayed[envelope.name] += 1
        else:
            self._changing.add(envelope.name)

    def _on_checked(self, known_name: str) -> None:
        differences = (self._earlier ^ self._replayed.keys()) - self._changing
        if self._replayed[known_name] > 1 and not differences:
            self.verdict = "whole"
        elif self._attempts >= ATTEMPTS and known_name in self._existing:
            self.verdict = "no replay" if self._began_empty else "short"
