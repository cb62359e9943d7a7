"""Times how long a producer has been held up, and says by whom."""

import logging
import math

from rps_core.errors import NoConnection, RpsError, Unfinished
from rps_core.messages import ROLES, RoleName
from rps_core.text import gave_up
from rps_core.timing import HEARTBEAT, SILENCE

BLAME_AFTER = 2.0  # seconds without progress before it names the roles that the run waits for

log = logging.getLogger("rps")


class Watchdog:
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.outage: str | None = "the broker did not answer"  # why the link is down, if it is
        self._stalled = 0.0  # seconds
        self._now = math.inf
        self._problems: dict[RoleName, tuple[str, float]] = {}  # and when each was last seen
        self._logged = ""

    @property
    def expired(self) -> bool:
        return self._stalled >= self.timeout

    def reset(self) -> None:
        self._stalled = 0.0

    def advance(self, now: float, held_up: bool) -> float:
        """Count the time since the last call, and return it."""
        passed, self._now = max(0.0, now - self._now), now
        # Time spent suspended does not count toward the timeout.
        self._stalled = self._stalled + min(passed, 2 * HEARTBEAT) if held_up else 0.0
        return passed

    def note_problem(self, role: RoleName, problem: str | None) -> None:
        """Record why a role that is running does not help the run, or that it does."""
        if problem:
            self._problems[role] = problem, self._now
        else:
            self._problems.pop(role, None)

    def blame(self, awaited: tuple[RoleName, ...]) -> tuple[tuple[RoleName, ...], str | None]:
        """The roles to name once they are overdue, and what is wrong if it is more than absence."""
        blamed = awaited if self._stalled >= BLAME_AFTER else ()
        explanation = self._explain(blamed)
        if explanation and explanation != self._logged:
            log.warning("%s", explanation)
        self._logged = explanation
        return blamed, explanation if any(map(self._problem, blamed)) else None

    def error(
        self, broker_fault: str | None = None, awaited: tuple[RoleName, ...] = ()
    ) -> RpsError:
        if cause := self.outage or broker_fault:
            return NoConnection(gave_up(self.timeout, cause))
        return Unfinished(gave_up(self.timeout, self._explain(awaited)))

    def _problem(self, role: RoleName) -> str | None:
        problem, seen_at = self._problems.get(role, (None, -math.inf))
        return problem if self._now - seen_at < SILENCE else None  # else the role has gone since

    def _explain(self, roles: tuple[RoleName, ...]) -> str:
        parts = [problem for role in roles if (problem := self._problem(role))]
        if absent := [role for role in roles if not self._problem(role)]:
            named = [f"{ROLES[role]} ({_command(role)})" for role in absent]
            parts.append(f"waiting for {' and '.join(named)}")
        return "; ".join(parts)


def _command(role: RoleName) -> str:
    return "rps report" if role == "reporter" else f"rps consume {role}"
