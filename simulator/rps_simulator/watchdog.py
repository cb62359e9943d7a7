"""Times how long a producer has been held up, and says by whom."""

import logging
import math
from collections.abc import Collection

from rps_core.errors import NoConnection, RpsError
from rps_core.protocol.messages import ROLES, RoleName
from rps_core.protocol.timing import SILENCE, Timeout

BLAME_AFTER = 2.0  # seconds without progress before it names the roles that the run waits for

log = logging.getLogger("rps")


class Watchdog:
    def __init__(self, timeout: float, own_roles: Collection[RoleName]) -> None:
        """`own_roles` are those that the user runs, so no built-in one is suggested for them."""
        self.timeout = Timeout(timeout)
        self._own_roles = own_roles
        self._now = math.inf
        self._problems: dict[RoleName, tuple[str, float]] = {}  # and when each was last seen
        self._logged = ""

    def advance(self, now: float, held_up: bool) -> float:
        """Count the time since the last call, and return it."""
        passed, self._now = max(0.0, now - self._now), now
        self.timeout.count(now)
        if not held_up:
            self.timeout.reset()
        return passed

    def note_problem(self, role: RoleName, problem: str | None) -> None:
        """Record why a role that is running does not help the run, or that it does."""
        if problem:
            self._problems[role] = problem, self._now
        else:
            self._problems.pop(role, None)

    def blame(self, awaited: tuple[RoleName, ...]) -> tuple[tuple[RoleName, ...], str | None]:
        """The roles to name once they are overdue, and what is wrong if it is more than absence."""
        blamed = awaited if self.timeout.stalled >= BLAME_AFTER else ()
        explanation = self._explain(blamed)
        if explanation and explanation != self._logged:
            log.warning("%s", explanation)
        self._logged = explanation
        return blamed, explanation if any(map(self._problem, blamed)) else None

    def error(
        self, broker_fault: str | None = None, awaited: tuple[RoleName, ...] = ()
    ) -> RpsError:
        if broker_fault:
            return self.timeout.error(broker_fault, NoConnection)
        return self.timeout.error(self._explain(awaited))

    def _problem(self, role: RoleName) -> str | None:
        problem, seen_at = self._problems.get(role, (None, -math.inf))
        return problem if self._now - seen_at < SILENCE else None  # else the role has gone since

    def _explain(self, roles: tuple[RoleName, ...]) -> str:
        parts = [problem for role in roles if (problem := self._problem(role))]
        if absent := [role for role in roles if not self._problem(role)]:
            parts.append(f"waiting for {' and '.join(map(self._with_command, absent))}")
        return "; ".join(parts)

    def _with_command(self, role: RoleName) -> str:
        command = "rps report" if role == "reporter" else f"rps consume {role}"
        return ROLES[role] if role in self._own_roles else f"{ROLES[role]} ({command})"
