"""Measures how long a run has been held up, and says by whom."""

import logging
import math

from rps_core.errors import NoConnection, RpsError, Unfinished
from rps_core.messages import ROLES, RoleName
from rps_core.timing import HEARTBEAT

PATIENCE = 2.0  # seconds without progress before it says for whom the run waits

log = logging.getLogger("rps")


class Watchdog:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.outage: str | None = "the broker did not answer"
        self._stalled = 0.0
        self._ticked_at = math.inf
        self._blamed: tuple[RoleName, ...] = ()

    @property
    def expired(self) -> bool:
        return self._stalled >= self.timeout

    def reset(self) -> None:
        self._stalled = 0.0

    def pass_time(self, now: float, held_up: bool) -> float:
        """Return the seconds since the last call."""
        passed, self._ticked_at = max(0.0, now - self._ticked_at), now
        # The time for which we were frozen is no one's fault.
        self._stalled = self._stalled + min(passed, 2 * HEARTBEAT) if held_up else 0.0
        return passed

    def blame(self, awaited: tuple[RoleName, ...]) -> tuple[RoleName, ...]:
        """These roles, once they have been slow for long enough to be named."""
        blamed = awaited if self._stalled >= PATIENCE else ()
        if blamed and blamed != self._blamed:
            log.warning(_waiting_for(blamed))
        self._blamed = blamed
        return blamed

    def verdict(self, broker_fault: str | None, awaited: tuple[RoleName, ...]) -> RpsError:
        after = f"gave up after {self.timeout:g} s"
        if cause := self.outage or broker_fault:
            return NoConnection(f"{after}: {cause}")
        return Unfinished(f"{after} {_waiting_for(awaited)}")


def _waiting_for(roles: tuple[RoleName, ...]) -> str:
    commands = {
        role: "rps report" if role == "reporter" else f"rps consume {role}" for role in roles
    }
    return "waiting for " + " and ".join(f"{ROLES[role]} ({commands[role]})" for role in roles)
