"""Decides whether a writer, which is a producer or a cleaner, may write under a tournament's name.

A lease alone cannot stop bytes that are already on their way to the broker. MQTT's client id can:
a broker closes the older of two connections with the same id. That is the fence. These are the
rules, and the comments below refer to their numbers.

1. A writer publishes only on the fenced connection, whose client id is fixed by the prefix and the
   name. Opening it disconnects the writer before.
2. Before each fenced connection, it looks at `state` from an ordinary one. So a writer that has
   lost the name finds that out without disconnecting the winner.
3. It publishes nothing until it has processed the retained messages of the fenced connection
   itself, since anything that it saw earlier may have changed.
4. A newcomer, which has written nothing yet, listens for `SILENCE` if it finds an unfinished state
   or loses its fenced connection. A live producer sends a heartbeat within that time.
5. It goes on only if the state is absent, its own, or from its predecessor and no later than when
   it first saw that. A newcomer also accepts its predecessor's ending.
6. A bridge can let two producers write at once. If they hear each other, the lower id wins.

The link opens the connections (see `rps_core/mqtt/link.py`), and this class says when.
"""

import math
from typing import Literal

from rps_core.protocol.messages import State
from rps_core.protocol.role import Connection, Event, Subscribed, TakeOver, Watching
from rps_core.protocol.timing import HEARTBEAT, SILENCE
from rps_core.protocol.topics import Envelope

Status = Literal[
    "looking",  # it waits for an ordinary connection and its retained state
    "watching",  # it listens on that connection
    "taking over",  # it waits for the fenced connection and its retained messages
    "fenced",  # it listens on that connection
    "held",  # it may publish
    "lost",  # another producer has the name; this is final
]


class Lease:
    def __init__(self, producer: str | None) -> None:
        """`producer` is the id in this writer's states. A cleaner has none."""
        self.producer = producer
        self.status: Status = "looking"
        self.state: State | None = None  # the name's state, as the current connection shows it
        self.is_newcomer = True
        self.echoed = False  # whether the broker has ever delivered our own state back to us
        self.wake_at = math.inf  # when the listening ends
        self._must_listen = False
        # The first state that it saw. Resumed runs share a run id, so the producer is what counts.
        self._predecessor: State | None = None
        self._found_name_empty = False  # if so, it has no predecessor

    @property
    def is_held(self) -> bool:
        return self.status == "held"

    @property
    def is_listening(self) -> bool:
        return self.status in ("watching", "fenced")

    def receive(self, event: Event, now: float) -> None:
        match event:
            case _ if self.status == "lost":
                pass
            case Watching():  # rule 2
                self._listen("watching", now)
            case Connection(up=True):  # rule 3
                self._listen("fenced", now)
                self.tick(now)
            case Connection():
                self._on_disconnected()
            case Subscribed(is_embedded=True):  # this broker marks the end of its replay
                self._note_if_empty()
            case Envelope(channel="state", message=State() as state):
                self._on_state(state, event.stored)
            case Envelope(channel="state", message=None):
                self.state = None

    def tick(self, now: float) -> list[TakeOver]:
        """Go on to the next step once the listening is over."""
        if now < self.wake_at:
            return []
        self.wake_at, self._must_listen = math.inf, False
        if self.status == "watching":
            self.status, self.state = "taking over", None
            return [TakeOver()]  # rule 1
        self._note_if_empty()
        self.status = "held"
        return []

    def begin_writing(self) -> None:
        """Call it with the writer's first messages."""
        self.is_newcomer = False

    def _listen(self, status: Status, now: float) -> None:
        """Rule 4. A look does not wait for the quiet period, so it can miss a late replay.

        The fenced connection makes up for that. But a writer that returns expects a state, so it
        waits a moment for one before it risks disconnecting a winner.
        """
        self.status, self.wake_at = status, now
        if self._must_listen:
            self.wake_at += SILENCE
        elif status == "watching" and self.state is None and not self.is_newcomer:
            self.wake_at += HEARTBEAT

    def _on_disconnected(self) -> None:
        if self.is_newcomer and self.status not in ("looking", "watching"):
            self._must_listen = True  # rule 4: another newcomer may have taken the client id
        self.status, self.state, self.wake_at = "looking", None, math.inf

    def _note_if_empty(self) -> None:
        """Call it once all retained messages have arrived for certain."""
        self._found_name_empty = self._predecessor is None

    def _on_state(self, state: State, stored: bool) -> None:
        if state.producer == self.producer:
            self.state, self.echoed = state, True
        elif self.is_held and not self.is_newcomer:
            if not stored and not self._is_from_predecessor(state) and self._loses_tie_to(state):
                self._lose()
        elif self._predecessor is None and not self._found_name_empty:
            self.state = self._predecessor = state
            self._must_listen |= state.holds_name  # rule 4
        elif not self._is_from_predecessor(state):
            self._lose()  # rule 5
        elif stored or self.state is None or state.sent_at > self.state.sent_at:
            self.state = state  # otherwise it is a late copy of an earlier heartbeat

    def _is_from_predecessor(self, state: State) -> bool:
        """Rule 5. After we have written, a broker that returns to an old save can show it again."""
        first = self._predecessor
        if first is None or state.producer != first.producer:
            return False
        return state.sent_at <= first.sent_at or (self.is_newcomer and not state.holds_name)

    def _loses_tie_to(self, rival: State) -> bool:
        """Rule 6. A cleaner loses to any producer."""
        return rival.holds_name and (self.producer is None or rival.producer < self.producer)

    def _lose(self) -> None:
        self.status, self.wake_at = "lost", math.inf
