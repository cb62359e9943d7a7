"""Finds out whether a wildcard replay has listed every tournament on the broker.

A replay is the retained messages that a broker sends for a new subscription. Two kinds of broker
leave tournaments out of one, and report no error. Mosquitto drops the rest of a long replay when a
client's queue is full. RabbitMQ replays nothing to a wildcard, so it looks empty until a tournament
is heard live or is fetched by its name.

One check finds both. It sends one SUBSCRIBE with two filters: the wildcard for every `state`, and
then the exact topic of one state that is known to exist. The list is whole if both of these hold:

- The known state arrives twice, once for each filter. So the wildcard works, and the end of the
  replay was not cut off.
- This replay has the same names as the earlier ones together, apart from tournaments that have
  changed meanwhile. So it has no gaps in the middle.
"""

from collections import Counter
from typing import Literal

from rps_core.protocol.messages import State
from rps_core.protocol.role import Event, Fetch, Fetched, Subscribed
from rps_core.protocol.topics import Envelope

# A replay of fewer states than this needs no check. It fits in a socket's buffer, so the broker has
# no reason to queue or drop any of it.
ALWAYS_FITS = 50
ATTEMPTS = 3  # checks that must fail before it concludes that the list is not whole

Verdict = Literal[
    "whole",  # every tournament on the broker was listed
    "short",  # a long replay may have been cut short
    "no replay",  # the broker replays nothing to wildcards
    "empty",  # no tournament is known, so there is nothing to check with yet
]


class Listing:
    """Judges whether one connection has heard of every tournament, and gives that as `verdict`."""

    def __init__(self, uses_wildcard: bool) -> None:
        # The verdict is None during the first replay, and during checks.
        self.verdict: Verdict | None = None if uses_wildcard else "whole"
        self._existing: set[str] = set()  # the names that have a state
        self._earlier: set[str] = set()  # the names in any replay before the current one
        self._replayed = Counter[str]()  # how often each name is in the current replay
        # These names have had a live state or removal, so the replays may rightly differ on them.
        self._changing: set[str] = set()
        self._began_empty = False  # whether the first replay had no state
        self._check: Fetch | None = None  # the fetch of the check that is in progress
        self._attempts = 0

    def receive(self, event: Event) -> None:
        """Take note of states, of the end of the first replay, and of the end of a check."""
        match event:
            case _ if self.verdict not in (None, "empty"):
                pass  # any other verdict stands for the rest of the connection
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

        Call it only while no tournament is being fetched by name. The state from such a fetch
        would be counted as part of the check's replay.
        """
        if self.verdict or self._check:
            return []
        if not self._existing:
            self.verdict = "empty"
            self._attempts = 0
            return []
        self._attempts += 1
        self._earlier.update(self._replayed)
        self._replayed.clear()
        # A name that is not changing is the least likely to be removed during the check.
        unchanging = self._existing - self._changing
        known_name = min(unchanging or self._existing)
        self._check = Fetch("+", ("state",), followed_by=known_name)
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
        """Give the verdict of a check that has ended, or leave it None so that another follows."""
        differences = (self._earlier ^ self._replayed.keys()) - self._changing
        if self._replayed[known_name] > 1 and not differences:
            self.verdict = "whole"
        elif self._attempts >= ATTEMPTS and known_name in self._existing:
            self.verdict = "no replay" if self._began_empty else "short"
