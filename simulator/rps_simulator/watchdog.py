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
    """Holds a producer's timeout, and words the reason when the run is not advancing."""

    def __init__(self, timeout: float, own_roles: Collection[RoleName]) -> None:
        """`own_roles` are those that the user runs, so no built-in one is suggested for them."""
        self.timeout = Timeout(timeout)
        self._own_roles = own_roles
        self._now = math.inf  # the time of the last `advance`
        # What is wrong with each role's messages, and when that was last seen.
        self._problems: dict[RoleName, tuple[str, float]] = {}
        self._logged = ""  # the last explanation, so that it is not logged twice in a row

    def advance(self, now: float, held_up: bool) -> float:
        """Return the seconds since the last call, and count them toward the timeout.

        If the producer is not `held_up`, the timeout starts again instead.
        """
        passed = max(0.0, now - self._now)
        self._now = now
        self.timeout.count(now)
        if not held_up:
            self.timeout.reset()
        return passed

    def note_problem(self, role: RoleName, problem: str | None) -> None:
        """Record what is wrong with a running role's messages. None means that nothing is."""
        if problem:
            self._problems[role] = problem, self._now
        else:
            self._problems.pop(role, None)

    def blame(self, awaited: tuple[RoleName, ...]) -> tuple[tuple[RoleName, ...], str | None]:
        """Return a state's `waiting_for` and `reason`, and log the explanation if it is new.

        The awaited roles are named only after `BLAME_AFTER`. There is a reason only if one of them
        has a known problem, and is not just absent.
        """
        blamed = awaited if self.timeout.stalled >= BLAME_AFTER else ()
        explanation = self._explain(blamed)
        if explanation and explanation != self._logged:
            log.warning("%s", explanation)
        self._logged = explanation
        reason = explanation if any(map(self._problem, blamed)) else None
        return blamed, reason

    def error(
        self, broker_fault: str | None = None, awaited: tuple[RoleName, ...] = ()
    ) -> RpsError:
        """Return the error to give up with. It names the broker's fault, or else the roles."""
        if broker_fault:
            return self.timeout.error(broker_fault, NoConnection)
        return self.timeout.error(self._explain(awaited))

    def _problem(self, role: RoleName) -> str | None:
        """Return the role's problem, unless that is so old that the role has probably gone."""
        problem, seen_at = self._problems.get(role, (None, -math.inf))
        return problem if self._now - seen_at < SILENCE else None

    def _explain(self, roles: tuple[RoleName, ...]) -> str:
        """Describe each role's problem, and say that the run is waiting for those with none."""
        parts = [problem for role in roles if (problem := self._problem(role))]
        if absent := [role for role in roles if not self._problem(role)]:
            parts.append(f"waiting for {' and '.join(map(self._with_command, absent))}")
        return "; ".join(parts)

    def _with_command(self, role: RoleName) -> str:
        """Return the role's name and, unless the user runs it, the command that starts it."""
        command = "rps report" if role == "reporter" else f"rps consume {role}"
        return ROLES[role] if role in self._own_roles else f"{ROLES[role]} ({command})"
