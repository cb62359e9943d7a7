"""The role behind `rps control clear`: it removes a tournament that is not being played.

If the retained state is unfinished, it first listens for a heartbeat. Then it clears each retained
message and waits for the echo, and has a `LogWriter` of no rounds remove every page.
"""

import math
from collections.abc import Sequence

from rps_core.errors import NameInUse, NoConnection
from rps_core.protocol.cursor import pages_for
from rps_core.protocol.messages import State, Status
from rps_core.protocol.role import Connection, Effect, Event, Role
from rps_core.protocol.timing import HEARTBEAT, SILENCE, Timeout
from rps_core.protocol.topics import RETAINED, Envelope
from rps_simulator.guide import Guide
from rps_simulator.lease import MayTake, other_run
from rps_simulator.log_writer import LogWriter

NOT_CONFIRMED = "the broker did not confirm it; it may be slow, or its ACL may forbid this"


class Cleaner(Role):
    """When it is `done`, `error` is None if the tournament is gone."""

    def __init__(self, name: str, timeout: float, may_take: MayTake = lambda state: True) -> None:
        super().__init__(None, [*RETAINED, "control"])  # someone may have retained a control
        self.name = name
        self.cleared = 0  # messages other than pages
        self.log_writer = LogWriter(name, "none", Guide(b""))
        self.has_begun = False  # whether it has published anything
        self._timeout, self._may_take = Timeout(timeout), may_take
        self._retained: set[str] = set()  # channels that are still to be cleared
        self._online: set[str] = set()  # status channels of running roles, which must stay
        self._clearing = False
        self._listen_for = 0.0  # seconds
        self._clear_at = math.inf

    @property
    def has_cleared(self) -> bool:
        """Whether nothing is left, except perhaps pages of the log."""
        return self._clearing and not self._retained

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Connection():
                self._timeout.on_connection(event, now)
                if event.up:
                    self._clearing, self._clear_at = False, now + self._listen_for
            case Envelope(message=State(holds_name=True), stored=False):
                self.fail(NameInUse(f"'{self.name}' is still playing: stop it first"))
            case Envelope(message=State() as state) if not self._may_take(state):
                self.fail(other_run(self.name))
            case Envelope(message=Status(status="online")):
                self._online.add(event.channel)
            case Envelope(message=None) if self._clearing and event.channel in self._retained:
                self._retained.remove(event.channel)
                self.cleared += 1
            case Envelope(stored=True, message=message) if event.channel in self.channels:
                self._retained.add(event.channel)
                if isinstance(message, State):
                    self._listen_for = SILENCE if message.holds_name else 0.0
                    self.log_writer.mark_unverified(range(pages_for(message.sent) + 1))
                if self._clearing:  # it came after the quiet period, so it needs its own echo
                    return [Envelope(self.name, event.channel, None)]
            case _ if self._clearing and not self.log_writer.refused:
                self._timeout.reset()  # progress on a long log
        return [] if self.done else self.log_writer.receive(event, now)

    def tick(self, now: float) -> Sequence[Effect]:
        if self.has_cleared and self.log_writer.verified:
            self.done = True
        if self.done:
            return []
        self.wake_at = now + min(HEARTBEAT, self._timeout.left)
        out: list[Effect] = []
        if self._timeout.link.up and not self._clearing:
            if now < self._clear_at:
                self.wake_at = self._clear_at
                return []
            self._clearing = self.has_begun = True
            self._timeout.pause()  # listening was no stall
            channels = [each for each in self.channels if each not in self._online]
            out += [Envelope(self.name, each, None) for each in channels]
        self._timeout.count(now)
        if self._timeout.expired:
            self.fail(self._timeout.error(NOT_CONFIRMED, NoConnection))
        elif self._clearing:
            out += self.log_writer.tick(now)
            self.wake_at = min(self.wake_at, self.log_writer.wake_at)
        return out
