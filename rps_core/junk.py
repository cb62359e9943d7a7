"""Counts the invalid messages that a role ignores, and logs them at a limited rate."""

import logging
import math

from rps_core.text import printable

LOG_EVERY = 5.0  # seconds

log = logging.getLogger("rps")


class Junk:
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
