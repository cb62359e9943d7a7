"""The role behind `rps control clear`: removes a tournament from the broker, unless it is live."""

import math
from collections.abc import Sequence

from rps_core.cursor import pages_for
from rps_core.errors import NameInUse, NoConnection, RpsError
from rps_core.messages import State, Status
from rps_core.role import Connection, Effect, Event, Role
from rps_core.timing import SILENCE
from rps_core.topics import RETAINED, Envelope
from simulator.guide import Guide
from simulator.log_writer import LogWriter


class Cleaner(Role):
    """When it is `done`, `error` is None if all went well."""

    def __init__(self, name: str, timeout: float) -> None:
        super().__init__(None, [*RETAINED, "control"])  # someone may have stored a control
        self.error: RpsError | None = None
        self.cleared = 0  # messages other than pages
        self.log_writer = LogWriter(name, "none", Guide(b""))  # of no rounds, so every page must go
        self._name, self._timeout = name, timeout
        self._outage: str | None = "the broker did not answer"
        self._stored: set[str] = set()
        self._online: set[str] = set()
        self._sweeping = False
        self._listen_for = 0.0
        self._deadline = math.inf

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        match event:
            case Connection():
                self._outage = event.reason
                if event.up:
                    self._sweeping, self._deadline = False, now + self._listen_for
            case Envelope(message=State(holds_name=True), stored=False):
                self._end(NameInUse(f"'{self._name}' is still playing: stop it first"))
            case Envelope(message=Status(status="online")):
                self._online.add(event.channel)  # still true, so it stays
            case Envelope(message=None) if self._sweeping and event.channel in self._stored:
                self._stored.remove(event.channel)
                self.cleared += 1
            case Envelope(stored=True, message=message) if event.channel in self.channels:
                self._stored.add(event.channel)
                if isinstance(message, State):
                    self._listen_for = SILENCE if message.holds_name else 0.0
                    self.log_writer.doubt(range(pages_for(message.sent) + 1))
            case _ if self._sweeping and not self.log_writer.refused:
                self._deadline = now + self._timeout  # a long log takes its time
        return [] if self.done else self.log_writer.receive(event, now)

    def tick(self, now: float) -> Sequence[Effect]:
        out: list[Effect] = []
        if self._deadline == math.inf:
            self._deadline = now + self._timeout
        if self.done or (self._sweeping and not self._stored and self.log_writer.whole):
            self.done = True
        elif now >= self._deadline and self._outage:
            self._end(NoConnection(f"gave up after {self._timeout:g} s: {self._outage}"))
        elif now >= self._deadline and self._sweeping:
            self._end(NoConnection("the broker kept the messages; does its ACL allow this?"))
        elif now >= self._deadline:
            self._sweeping, self._deadline = True, now + self._timeout
            doomed = [each for each in self.channels if each not in self._online]
            out += [Envelope(self._name, each, None) for each in doomed]
        self.wake_at = self._deadline
        if self._sweeping and not self.done:
            out += self.log_writer.tick(now)
            self.wake_at = min(self.wake_at, self.log_writer.wake_at)
        return out

    def _end(self, error: RpsError) -> None:
        self.done, self.error = True, error
