"""A role is a state machine without I/O: it takes events and the time, and returns effects."""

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
    """The link is up and the retained messages have arrived, or it is down for this reason."""

    reason: str | None = None

    @property
    def up(self) -> bool:
        return self.reason is None


CONNECTING = Connection(reason="connecting to the broker")  # before the link's first event


@dataclass(frozen=True, eq=False)
class Fetch:
    """Get the retained messages of these channels, by subscribing to them for a moment."""

    name: str  # or "+" for every tournament
    channels: tuple[str, ...]
    followed_by: str | None = None  # a name whose channels are fetched last, in the same packet


@dataclass(frozen=True)
class Listen:
    """Subscribe to one more channel, or unsubscribe from it. A reconnection forgets it."""

    name: str
    channel: str
    on: bool


@dataclass(frozen=True)
class TakeOver:
    """Replace a writer's ordinary connection with its fenced one. A `Connection` follows."""


@dataclass(frozen=True)
class Watching:
    """A writer's ordinary connection is up. It receives `state`, and can publish nothing."""


@dataclass(frozen=True)
class Fetched:
    """This fetch has delivered all that it will. An interrupted one gets a `Connection` instead."""

    fetch: Fetch


@dataclass(frozen=True)
class Subscribed:
    """What this connection's first subscriptions have shown of the broker."""

    qos: int  # as granted for the role's channels
    is_embedded: bool = False


@dataclass(frozen=True)
class Invalid:
    """A live message on this topic failed validation, and was ignored."""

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
    """It does no I/O, so the same code runs on a real broker and in the seeded simulation.

    `now` is monotonic seconds. Any message that a role returns may be lost.
    """

    # Whether it must be the only writer of its tournament, as a producer must. See `link.py`.
    is_writer = False

    def __init__(
        self, title: RoleName | None, channels: Sequence[str], qos: int | None = 0
    ) -> None:
        self.title = title  # the ROLE in its status/ROLE topic; a viewer has none
        self.channels = channels  # it subscribes to these
        self.qos = qos  # of those subscriptions; None lets the link choose by the round trip
        self.junk = Junk()
        self.wake_at = math.inf  # it needs a tick by then, even if nothing arrives
        self.done = False
        self.error: RpsError | None = None  # why it is done, if it has failed

    @abstractmethod
    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        """React to one event."""

    @abstractmethod
    def tick(self, now: float) -> Sequence[Effect]:
        """Do what is due. Called after each batch of events, and at `wake_at`."""

    def leave(self) -> Sequence[Effect]:
        """The last messages to publish when its link is closed."""
        return []

    def fail(self, error: RpsError) -> None:
        self.done, self.error = True, error
