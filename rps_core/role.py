"""What a role is: a state machine that takes events and the time, and returns messages."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from rps_core.junk import Junk
from rps_core.messages import RoleName
from rps_core.rules import Model
from rps_core.topics import Envelope

HEARTBEAT = 0.5  # seconds between a producer's states
SILENCE = 3 * HEARTBEAT  # a producer that is not heard for this long is taken to be gone
WINDOW = 500  # rounds ahead of the slower scorer; half of what common brokers queue for a client


class Connection(Model):
    """The link came up and has replayed the stored messages, or it is down for this reason."""

    reason: str | None = None

    @property
    def up(self) -> bool:
        return self.reason is None


CONNECTING = Connection(reason="connecting to the broker")  # until a link has news

Event = Envelope | Connection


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
    def receive(self, event: Event, now: float) -> list[Envelope]:
        """React to one event."""

    @abstractmethod
    def tick(self, now: float) -> list[Envelope]:
        """Do what is due. Called after each batch of events, and at `wake_at`."""
