"""Decides whether a writer, which is a producer or a cleaner, may write under a tournament's name.

A lease alone cannot stop bytes that are already on their way to the broker. MQTT's client id can:
a broker closes the older of two connections with the same id. That is the fence. These are the
rules, and the comments below refer to their numbers.

1. A writer publishes only on the fenced connection, whose client id is fixed by the prefix and the
   name. Opening it disconnects the previous writer.
2. Before each fenced connection, it looks at `state` from an ordinary one. So a writer that has
   lost the name finds that out without disconnecting the winner.
3. It publishes nothing until it has processed the retained messages of the fenced connection
   itself, since anything that it saw earlier may have changed.
4. A newcomer is a writer that has written nothing yet. It listens for `SILENCE` seconds if it finds
   a state that `holds_name`, or loses its fenced connection. A live producer sends a heartbeat
   within that time.
5. A writer's predecessor is the producer whose state it found first. The writer goes on only if the
   state is absent, its own, or its predecessor's with no higher `sent_at` than that first one. A
   newcomer also accepts a later state in which its predecessor no longer holds the name.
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
    """One writer's claim to a name. Give it every event and tick, and publish while `is_held`.

    `status` goes through the values of `Status` in order, as far as "held". A disconnection sets it
    back to "looking", and another producer's state can set it to "lost".
    """

    def __init__(self, producer: str | None) -> None:
        """`producer` is the id in this writer's states. A cleaner has none."""
        self.producer = producer
        self.status: Status = "looking"
        self.state: State | None = None  # the name's state, as the current connection shows it
        self.is_newcomer = True  # until `begin_writing`
        self.echoed = False  # whether the broker has ever delivered our own state back to us
        self.wake_at = math.inf  # when the listening ends
        self._must_listen = False  # whether rule 4 applies to the next step
        # The predecessor's first state. Later states are matched to it by producer and not by run,
        # since a producer that resumes a run keeps the run's id.
        self._predecessor: State | None = None
        self._found_name_empty = False  # if so, it has no predecessor

    @property
    def is_held(self) -> bool:
        return self.status == "held"

    @property
    def is_listening(self) -> bool:
        """Whether it is connected, and waits to hear if another producer is alive."""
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
                self._on_state(state, event.stored, now)
            case Envelope(channel="state", message=None):
                self.state = None

    def tick(self, now: float) -> list[TakeOver]:
        """Once the listening is over, ask for the fenced connection or, on that, hold the lease."""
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
        """Record that the writer is publishing its first messages, so it is no newcomer."""
        self.is_newcomer = False

    def _listen(self, status: Status, now: float) -> None:
        """Start listening on a new connection, and set how long for.

        That is `SILENCE` if rule 4 applies, and usually no time otherwise. But the ordinary
        connection has no quiet period, so it can miss a state that the broker replays late. A
        writer that has written before expects a state. If it sees none, it waits for one heartbeat
        before it risks disconnecting a producer that has taken the name.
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
        """Record that the name is empty, if no other producer's state has been seen.

        Call it only when all retained messages have arrived. From then on, another producer's state
        comes from a rival, and not from a predecessor.
        """
        self._found_name_empty = self._predecessor is None

    def _on_state(self, state: State, stored: bool, now: float) -> None:
        """Apply rules 4 to 6 to a state. `stored` says that it was retained, and is not live."""
        if state.producer == self.producer:
            self.state, self.echoed = state, True
        elif self.is_held and not self.is_newcomer:
            # This writer is already publishing, so it gives way only to a live rival (rule 6).
            is_live_rival = not stored and not self._is_from_predecessor(state)
            if is_live_rival and self._loses_tie_to(state):
                self._lose()
        elif self._predecessor is None and not self._found_name_empty:
            self.state = self._predecessor = state
            self._must_listen |= state.holds_name  # rule 4
            if self.is_listening:  # the state came late, so the listening starts again
                self._listen(self.status, now)
        elif not self._is_from_predecessor(state):
            self._lose()  # rule 5
        elif stored or self.state is None or state.sent_at > self.state.sent_at:
            self.state = state  # otherwise it is a late copy of an earlier heartbeat

    def _is_from_predecessor(self, state: State) -> bool:
        """Whether this is a state of the predecessor that rule 5 accepts.

        One can appear even after we have written, if the broker restarts from an old save.
        """
        first = self._predecessor
        if first is None or state.producer != first.producer:
            return False
        is_no_later = state.sent_at <= first.sent_at
        has_left_name = not state.holds_name
        return is_no_later or (self.is_newcomer and has_left_name)

    def _loses_tie_to(self, rival: State) -> bool:
        """Whether this writer must give way to a rival that is writing too (rule 6).

        A cleaner gives way to any producer. Nobody gives way to one that is leaving the name.
        """
        return rival.holds_name and (self.producer is None or rival.producer < self.producer)

    def _lose(self) -> None:
        self.status, self.wake_at = "lost", math.inf
