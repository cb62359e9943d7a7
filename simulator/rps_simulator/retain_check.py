"""Warns if a role of the user's own did not retain its last message. Only a fetch can show that."""

import logging
from collections.abc import Collection

from rps_core.protocol.messages import Result, Score
from rps_core.protocol.role import Connection, Event, Fetch, Fetched
from rps_core.protocol.topics import Envelope

log = logging.getLogger("rps")


class RetainCheck:
    """One fetch of these channels, each of which should hold a message of the result's run."""

    def __init__(self, name: str, result: Result, channels: Collection[str]) -> None:
        self.result, self.fetch = result, Fetch(name, tuple(channels))
        self._missing = set(channels)

    def is_over_after(self, event: Event) -> bool:
        """Take note of an event, and return whether the check is over."""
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
