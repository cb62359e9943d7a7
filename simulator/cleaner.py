"""The role behind `rps control clear`: it removes a tournament that is not being played.

If the retained state is unfinished, it first listens for a heartbeat. Then it clears each retained
message and waits for the echo, and has a `LogWriter` of no rounds remove every page.
"""

import math
from collections.abc import Sequence

from rps_core.cursor import pages_for
from rps_core.errors import NameInUse, NoConnection, RpsError
from rps_core.messages import State, Status
from rps_core.role import Connection, Effect, Event, Role
from rps_core.text import gave_up
from rps_core.timing import SILENCE
from rps_core.topics import RETAINED, Envelope
from simulator.guide import Guide
from simulator.log_writer import LogWriter


class Cleaner(Role):
    """When it is `done`, `error` is None if the tournament is gone."""

    def __init__(self, name: str, timeout: float) -> None:
        super().__init__(None, [*RETAINED, "control"])  # someone may have retained a control
        self.name = name
        self.error: RpsError | None = None
        self.cleared = 0  # messages other than pages
        self.log_writer = LogWriter(name, "none", Guide(b""))
        self._timeout = timeout
        self._outage: str | None = "the broker did not answer"
        self._retained: set[str] = set()  # channels that are still to be cleared
        self._online: set[str] = set()  # status channels of running roles, which must stay
        self._clearing = False
        self._listen_for = 0.0  # seconds
        self._deadline = math.inf

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Connection():
                self._outage = event.reason
                if event.up:
                    self._clearing, self._deadline = False, now + self._listen_for
            case Envelope(message=State(holds_name=True), stored=False):
                self._end(NameInUse(f"'{self.name}' is still playing: stop it first"))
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
                self._deadline = now + self._timeout  # progress on a long log restarts the timeout
        return [] if self.done else self.log_writer.receive(event, now)

    def tick(self, now: float) -> Sequence[Effect]:
        out: list[Effect] = []
        if self._deadline == math.inf:
            self._deadline = now + self._timeout
        if self.done or (self._clearing and not self._retained and self.log_writer.verified):
            self.done = True
        elif now >= self._deadline and self._outage:
            self._end(NoConnection(gave_up(self._timeout, self._outage)))
        elif now >= self._deadline and self._clearing:
            self._end(NoConnection("the broker kept the messages; does its ACL allow this?"))
        elif now >= self._deadline:
            self._clearing, self._deadline = True, now + self._timeout
            channels = [each for each in self.channels if each not in self._online]
            out += [Envelope(self.name, each, None) for each in channels]
        self.wake_at = self._deadline
        if self._clearing and not self.done:
            out += self.log_writer.tick(now)
            self.wake_at = min(self.wake_at, self.log_writer.wake_at)
        return out

    def _end(self, error: RpsError) -> None:
        self.done, self.error = True, error
