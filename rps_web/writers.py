"""Runs the web server's producers and cleaners: one at a time for a name, each on its own link."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rps_core.errors import NameInUse, RpsError
from rps_core.protocol.messages import State
from rps_core.protocol.role import Role
from rps_core.protocol.timing import DEFAULT_TIMEOUT, EACH_ROUND_UP_TO, WINDOW
from rps_core.tasks import Start
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.producer import Producer, random_id
from rps_simulator.protection import Precondition

log = logging.getLogger("rps")


class Job(NamedTuple):
    """A producer or a cleaner, and the task that runs it."""

    role: Role
    task: asyncio.Task[object]


class Writers:
    """The jobs that are running, and the names that requests have reserved."""

    def __init__(
        self,
        run_role: Callable[[str, Role], Awaitable[None]],
        start_task: Start,
        stop_reason: str | None = None,
        new_id: Callable[[], str] = random_id,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """Create it with no jobs.

        Args:
            run_role: Runs a role under a name, until that role is done.
            start_task: Starts a task that the server owns.
            stop_reason: If it is given, `close` stops the runs for good with this reason.
                Otherwise `close` leaves them unfinished, to be resumed.
            new_id: Returns a new id for a run or a producer.
            wall_clock: Returns the time in Unix seconds.
        """
        self.new_id, self.wall_clock = new_id, wall_clock
        self.jobs: dict[str, Job] = {}  # by name
        self.requested: set[str] = set()  # names whose request still awaits its answer
        # This is called with the name whenever a job or a request has ended.
        self.on_free: Callable[[str], None] = lambda name: None
        self._run_role, self._start_task, self._stop_reason = run_role, start_task, stop_reason
        self._is_closed = False

    @property
    def playing(self) -> set[str]:
        """The names that have a job at work, or a request that may start one."""
        return self.requested | {name for name, job in self.jobs.items() if not job.role.done}

    def is_free(self, name: str) -> bool:
        """Whether a new job may start under this name without a request."""
        return not (self._is_closed or name in self.jobs or name in self.requested)

    def producer_of(self, name: str) -> Producer | None:
        """Return the producer that is at work under this name, if there is one."""
        role = self.jobs[name].role if name in self.jobs else None
        return role if isinstance(role, Producer) and not role.done else None

    @contextmanager
    def reserve(self, name: str) -> Iterator[None]:
        """Keep the name for one request while the block lasts."""
        if name in self.requested:
            raise NameInUse(f"'{name}' is busy with another request")
        self.requested.add(name)
        try:
            yield
        finally:
            self.requested.remove(name)
            self.on_free(name)

    def play(
        self, name: str, run: str, guide: Guide, pace: Pace, precondition: Precondition
    ) -> Producer:
        """Start a producer of this run. `precondition` alone decides whether it takes the name."""
        producer = Producer(
            guide,
            name,
            pace,
            timeout=DEFAULT_TIMEOUT,
            replace=True,
            run=run,
            precondition=precondition,
            stop_reason=self._stop_reason,
            window=self._window,
            new_id=self.new_id,
            wall_clock=self.wall_clock,
        )
        self.start(name, producer)
        return producer

    def start(self, name: str, role: Role) -> None:
        """Run a role as this name's job. The name must have no other."""

        async def run() -> None:
            try:
                await self._run_role(name, role)
            except RpsError as error:  # one tournament's failure must not stop the server
                role.fail(error)
            why = (role.error or role.ending) if isinstance(role, Producer) else None
            if isinstance(why, RpsError):
                log.warning("%s: %s", name, why)

        def on_done(_: object) -> None:
            del self.jobs[name]
            self.on_free(name)

        self.jobs[name] = Job(role, self._start_task(run()))
        self.jobs[name].task.add_done_callback(on_done)

    def cancel(self, name: str) -> None:
        if job := self.jobs.get(name):
            job.task.cancel()

    async def close(self) -> None:
        """Cancel every job, and wait until all have ended."""
        self._is_closed = True
        if tasks := [job.task for job in self.jobs.values() if job.task.cancel()]:
            await asyncio.wait(tasks)

    def _window(self) -> int:
        producers = filter(None, map(self.producer_of, self.jobs))
        return shared_window(each.state for each in producers if each.state)


def shared_window(states: Iterable[State]) -> int:
    """Return how many rounds each run may have in flight, given the states of all the runs.

    Fast runs share one window, or their queued rounds would delay viewers and controls.
    """
    return WINDOW // max(1, sum(map(_is_fast, states)))


def _is_fast(state: State) -> bool:
    """Whether this run is sending rounds quickly, at a high rate or during a skip."""
    is_quick = state.phase == "playing" and (state.rate == "max" or state.rate > EACH_ROUND_UP_TO)
    return (is_quick or state.sent < state.skip_to) and not state.waiting_for
