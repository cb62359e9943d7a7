"""`Role`, the base class of every participant, with the events and effects that it handles.

A role does no I/O. It takes events and the time, and returns effects, such as a message to publish.
Its link (`rps_core/mqtt/link.py`) owns the connection, reports the events, and carries the effects
out. So the same role runs on a real broker and in the tests' simulated network.
"""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from rps_core.errors import RpsError
from rps_core.protocol.messages import RoleName
from rps_core.protocol.model import Model
from rps_core.protocol.topics import Envelope
from rps_core.text import printable

LOG_EVERY = 5.0  # seconds between log lines about ignored messages

log = logging.getLogger("rps")


class Connection(Model):
    """An event: the connection to the broker went up or down.

    It is `up` once the retained messages have arrived. While it is down, `reason` says why.
    """

    reason: str | None = None

    @property
    def up(self) -> bool:
        return self.reason is None


CONNECTING = Connection(reason="connecting to the broker")  # before the link's first event


@dataclass(frozen=True, eq=False)
class Fetch:
    """An effect: get the retained messages of these channels, by subscribing for a moment.

    The messages arrive as `Envelope`s, and a `Fetched` follows them.
    """

    name: str  # or "+" for every tournament
    channels: tuple[str, ...]
    followed_by: str | None = None  # a name whose channels are fetched last, in the same packet


@dataclass(frozen=True)
class Listen:
    """An effect: subscribe to one more channel until the connection ends, or unsubscribe."""

    name: str
    channel: str
    on: bool


@dataclass(frozen=True)
class TakeOver:
    """An effect: reconnect with the client id that all writers of the name share.

    The broker then disconnects any other writer, and a `Connection` follows.
    `rps_simulator/lease.py` says when a writer may do this.
    """


@dataclass(frozen=True)
class Watching:
    """An event: a writer now receives `state`, but cannot publish before its `TakeOver`."""


@dataclass(frozen=True)
class Fetched:
    """An event: every retained message of this fetch has arrived.

    If the connection is lost first, the role gets a `Connection` and no `Fetched`.
    """

    fetch: Fetch


@dataclass(frozen=True)
class Subscribed:
    """An event: the broker has accepted the role's subscriptions. A `Connection` follows."""

    qos: int  # the QoS that the broker granted
    is_embedded: bool = False  # whether the broker is rps-live's own


@dataclass(frozen=True)
class Invalid:
    """An event: a live message on this topic failed validation, and was ignored."""

    topic: str
    reason: str


Event = Envelope | Connection | Fetched | Subscribed | Invalid | Watching
Effect = Envelope | Fetch | Listen | TakeOver


class Junk:
    """Counts the invalid messages that a role ignores, and logs them at a limited rate."""

    def __init__(self) -> None:
        self.count = 0
        self._logged_at = -math.inf

    def note(self, where: str, why: str, now: float) -> None:
        """Count one message, and log it unless another was logged in the last few seconds."""
        self.count += 1
        if now - self._logged_at >= LOG_EVERY:
            self._logged_at = now
            log.warning(
                "ignored a message on %s: %s (%d ignored so far)",
                printable(where, 100),
                printable(why),
                self.count,
            )


class Role(ABC):
    """A participant in a tournament, written as a state machine without I/O.

    Subclass it, call this constructor, and write `receive` and `tick`. Then `run_role` runs it on
    a broker, and a test can call the two methods directly. This one pauses a run, and ends:

        class Pauser(Role):
            def __init__(self):
                super().__init__(title=None, channels=["state"])

            def receive(self, event, now):
                match event:
                    case Envelope(message=State(phase="paused"), stored=False):
                        self.done = True
                    case Envelope(message=State(phase="playing"), stored=False):
                        return [Envelope(event.name, "control", Control(action="pause"))]
                return []

            def tick(self, now):
                return []

        await run_role(Pauser(), "mqtt://127.0.0.1:1883", "default")

    A channel is the part of a topic after PREFIX/NAME/. A role receives and publishes only these
    channels, each with its own model. Import the models from `rps_live`.

        state                       State
        totals                      CheckedTotals
        rounds                      Round
        log/K                       Page
        score/move, score/outcome   Score
        result, previous            Result
        control                     Control
        status/ROLE                 Status

    Both methods return a list of `Envelope(name, channel, message)` to publish, where `name` is
    the tournament's. Any message may be lost, and none is queued while the connection is down. So
    repeat a message until you see its effect. Neither method may block.

    Attributes:
        wake_at: Set it to get a `tick` at that time, on the clock of `now`. It stays as you set
            it, so move it on when it is due. At first it is `math.inf`, which means never.
        done: Set it to True to end the role. It still gets the rest of the current batch of events
            and one `tick`, and what those return is published.
    """

    # True for the producer and the cleaner, of which only one at a time may write under a name.
    # `rps_core/mqtt/link.py` connects such a role differently.
    is_writer = False

    def __init__(
        self, title: RoleName | None, channels: Sequence[str], qos: int | None = 0
    ) -> None:
        """Say which role this is, and what it subscribes to.

        Args:
            title: None, unless it replaces the built-in "move", "outcome" or "reporter". With a
                title, its `status/ROLE` message is published for it.
            channels: The channels to subscribe to, such as `["state", "score/+"]`.
            qos: The QoS of those subscriptions. None chooses 1 near the broker, and otherwise 0.
        """
        self.title = title
        self.channels = channels
        self.qos = qos
        self.junk = Junk()
        self.wake_at = math.inf
        self.done = False
        self.error: RpsError | None = None  # why it is done, if it has failed

    @abstractmethod
    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        """Handle one event, and return the messages to publish, or [].

        Args:
            event: One of these. Ignore any other kind, which only the built-in roles need.
                `Envelope`: a message, with its `name` and `channel`. `stored` is True if the broker
                replayed it as a retained message, so it may be old. `message` is None if a
                retained message was cleared.
                `Connection`: the connection went down, or is `up`. It counts as up only after the
                retained messages, so an answer to one of those may be dropped.
            now: Seconds, from `time.monotonic()`.
        """

    @abstractmethod
    def tick(self, now: float) -> Sequence[Effect]:
        """Do whatever is due by `now`, and return the messages to publish, or [].

        It is called at the start, after each batch of events, and at `wake_at`. So a call does not
        mean that `wake_at` has come: compare it with `now`.
        """

    def leave(self) -> Sequence[Effect]:
        """Return the last messages to publish before disconnecting. By default there are none."""
        return []

    def fail(self, error: RpsError) -> None:
        """End the role with this error, which `run_role` then raises."""
        self.done, self.error = True, error
