"""The role behind `rps control clear`: it removes a tournament that is not being played.

It takes the name as a producer does (see `lease.py`). Then it clears each retained message and
waits for the echo. To remove the log, it uses a `LogWriter` with an empty guide, for which every
page on the broker is one too many.
"""

from collections.abc import Sequence

from rps_core.errors import NameInUse, NoConnection
from rps_core.protocol.cursor import pages_for
from rps_core.protocol.messages import State, Status
from rps_core.protocol.role import Connection, Effect, Event, Role
from rps_core.protocol.timing import HEARTBEAT, Timeout
from rps_core.protocol.topics import RETAINED, Envelope
from rps_simulator.guide import Guide
from rps_simulator.lease import Lease
from rps_simulator.log_writer import LogWriter
from rps_simulator.protection import Precondition, no_precondition

NOT_CONFIRMED = "the broker did not confirm it; it may be slow, or its ACL may forbid this"


class Cleaner(Role):
    """Removes a name's retained messages. When it is `done`, `error` is None if they are gone."""

    is_writer = True

    def __init__(
        self, name: str, timeout: float, precondition: Precondition = no_precondition
    ) -> None:
        """If `precondition` returns an error, the cleaner ends with it and removes nothing."""
        super().__init__(None, [*RETAINED, "control"])  # someone may have retained a control
        self.name = name
        self.cleared = 0  # how many messages it has removed, not counting pages
        self.log_writer = LogWriter(name, "none", Guide(b""))
        self._lease = Lease(producer=None)
        self._timeout = Timeout(timeout)
        self._precondition = precondition
        self._retained: set[str] = set()  # channels that are still to be cleared
        self._online: set[str] = set()  # status channels of running roles, which must stay
        self._is_clearing = False  # whether it has published on the current connection

    @property
    def has_begun(self) -> bool:
        """Whether it has published anything."""
        return not self._lease.is_newcomer

    @property
    def has_cleared(self) -> bool:
        """Whether nothing is left, except perhaps pages of the log."""
        return self._is_clearing and not self._retained

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        self._lease.receive(event, now)
        out = self._track_channels(event, now) + self.log_writer.receive(event, now)
        may_publish = self._is_clearing and self._lease.is_held and not self.done
        return out if may_publish else []

    def tick(self, now: float) -> Sequence[Effect]:
        if self._lease.status == "lost":
            self.fail(NameInUse(f"'{self.name}' is still playing, or has a new run: stop it first"))
        elif self.has_cleared and self.log_writer.verified:
            self.done = True
        if self.done:
            return []
        if self._lease.is_listening:
            self._timeout.pause()  # listening for a producer is not a stall
        self._timeout.count(now)
        if self._timeout.expired:
            self.fail(self._timeout.error(NOT_CONFIRMED, NoConnection))
            return []
        out: list[Effect] = [*self._lease.tick(now)]
        self.wake_at = min(now + HEARTBEAT, now + self._timeout.left, self._lease.wake_at)
        if self._lease.is_held and not self._is_clearing:
            out += self._clear()
        if self._is_clearing:
            out += self.log_writer.tick(now)
            self.wake_at = min(self.wake_at, self.log_writer.wake_at)
        return out

    def _clear(self) -> list[Envelope]:
        """Clear every channel but the log's, unless the precondition fails."""
        if not self.has_begun and (error := self._precondition(self._lease.state, None)):
            self.fail(error)
            return []
        self._lease.begin_writing()
        self._is_clearing = True
        channels = [each for each in self.channels if each not in self._online]
        return [Envelope(self.name, each, None) for each in channels]

    def _track_channels(self, event: Event, now: float) -> list[Envelope]:
        """Keep track of which channels hold a message, and which have echoed their removal."""
        match event:
            case Connection():
                self._timeout.on_connection(event, now)
                self._is_clearing = False
            case Envelope(message=Status(status="online")):
                self._online.add(event.channel)
                self._retained.discard(event.channel)
            case Envelope(message=None) if self._is_clearing and event.channel in self._retained:
                self._retained.remove(event.channel)
                self.cleared += 1
            case Envelope(stored=True, message=message) if event.channel in self.channels:
                self._retained.add(event.channel)
                if isinstance(message, State):
                    self.log_writer.mark_unverified(range(pages_for(message.sent) + 1))
                if self._is_clearing:  # it came after the quiet period, so it needs its own echo
                    return [Envelope(self.name, event.channel, None)]
            case _ if self._is_clearing and not self.log_writer.refused:
                self._timeout.reset()  # a long log takes many fetches, and each one is progress
        return []
