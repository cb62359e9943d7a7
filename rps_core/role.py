"""What a role is: a state machine that takes events and the time, and returns effects."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from rps_core.junk import Junk
from rps_core.messages import RoleName
from rps_core.model import Model
from rps_core.topics import Envelope


class Connection(Model):
    """The link came up and has replayed the stored messages, or it is down for this reason."""

    reason: str | None = None

    @property
    def up(self) -> bool:
        return self.reason is None


CONNECTING = Connection(reason="connecting to the broker")  # until a link has news


@dataclass(frozen=True)
class Fetch:
    """Have the broker replay what it retains on these channels. It takes no right to publish."""

    name: str
    channels: tuple[str, ...]


@dataclass(frozen=True)
class Fetched:
    """The broker has answered. A fetch that is cut off gets a `Connection` instead."""

    fetch: Fetch


@dataclass(frozen=True)
class Listen:
    """Start or stop hearing one more channel, for as long as this connection lasts."""

    name: str
    channel: str
    on: bool


Event = Envelope | Connection | Fetched
Effect = Envelope | Fetch | Listen


class Role(ABC):
    """Does no I/O, so that the same code runs on a broker and in the seeded simulation.

    `now` is monotonic seconds. Any message that a role returns may be lost.
    """

    def __init__(self, title: RoleName | None, channels: Sequence[str]) -> None:
        self.title = title  # it shows as online under this
        self.channels = channels  # it subscribes to these
        self.junk = Junk()
        self.wake_at = math.inf  # it needs a tick by then, even if nothing arrives
        self.done = False

    @abstractmethod
    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        """React to one event."""

    @abstractmethod
    def tick(self, now: float) -> Sequence[Effect]:
        """Do what is due. Called after each batch of events, and at `wake_at`."""
