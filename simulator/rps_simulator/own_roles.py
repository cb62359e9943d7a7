"""Checks that only matter to someone who has written a scorer or a reporter of their own."""

import logging
from collections.abc import Collection, Mapping

from rps_core.protocol.messages import ROLES, Result, RoleName, Score, Status
from rps_core.protocol.role import Connection, Event, Fetch, Fetched, Listen
from rps_core.protocol.topics import EVERY, Envelope

ANSWERING = (
    "a built-in {} is answering on this broker, so this run does not test yours; "
    "a --prefix of your own avoids that"
)

log = logging.getLogger("rps")


class OwnRoles:
    """The roles that the user runs. A built-in one could answer in their place."""

    def __init__(self, name: str, roles: Collection[RoleName]) -> None:
        self._roles, self._name = roles, name
        self._warnings: dict[RoleName, str] = {}

    def receive(self, event: Event) -> list[Listen]:
        match event:
            case Connection(up=True):
                names = self._name, EVERY
                channels = [f"status/{role}" for role in self._roles]
                return [Listen(name, each, on=True) for name in names for each in channels]
            case Envelope(message=Status(role=role, status="online", built_in=True)):
                if role not in self._warnings:
                    self._warnings[role] = ANSWERING.format(ROLES[role].removeprefix("the "))
                    log.warning("%s", self._warnings[role])
        return []

    def warn(self, faults: Mapping[RoleName, str]) -> None:
        """Say why a result may be no proof that the user's roles work."""
        for role in self._roles:
            if role in self._warnings:
                log.warning("note that %s", self._warnings[role])
            if role in faults:
                log.warning("the result is exact, although %s", faults[role])


class RetainCheck:
    """Fetches a run's last messages, since a subscriber cannot see whether one was retained."""

    def __init__(self, name: str, result: Result, channels: Collection[str]) -> None:
        self.result, self.fetch = result, Fetch(name, tuple(channels))
        self._missing = set(channels)

    def is_over_after(self, event: Event) -> bool:
        match event:
            case Envelope(message=Score(run=run) | Result(run=run), stored=True):
                if run == self.result.run:
                    self._missing.discard(event.channel)
            case Fetched(fetch) if fetch is self.fetch:
                for channel in sorted(self._missing):
                    advice = "publish with the retain flag, or late readers can get nothing"
                    log.warning("this run's message on %s was not retained: %s", channel, advice)
                return True
        return isinstance(event, Connection) and event.up  # an outage has interrupted the fetch
