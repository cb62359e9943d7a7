"""The web server's viewer, which keeps the records up to date and restores what a broker has lost.

It shows only what the broker holds: on each new connection it starts again from the replay. Then it
compares every record with that once, and so does no work for a name while nothing happens to it.
Restoring destroys nothing, since the producer checks the name again on its own connection.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from itertools import chain, islice
from typing import NamedTuple

from rps_core.errors import NoConnection, RpsError
from rps_core.protocol.messages import Result, SavingProblem, State
from rps_core.protocol.role import (
    Connection,
    Effect,
    Event,
    Fetch,
    Fetched,
    Listen,
    Role,
    Subscribed,
)
from rps_core.protocol.timing import DEFAULT_TIMEOUT, EACH_ROUND_UP_TO, WINDOW
from rps_core.protocol.topics import EVERY, SAVING_PROBLEM, Envelope
from rps_core.tasks import Start
from rps_live.viewing.name_fetcher import MAX_FETCHES
from rps_live.viewing.viewer import Viewer
from rps_simulator.lease import MayTake
from rps_simulator.pace import Pace
from rps_simulator.producer import Producer, random_id
from rps_web.records import Kept, RecordStore

MAX_JOBS = 32  # beyond this, runs wait for their turn to be restored

log = logging.getLogger("rps")


class Job(NamedTuple):
    role: Role
    task: asyncio.Task[object]
    restores: bool


class Keeper(Viewer):
    def __init__(
        self,
        name: str | None,
        store: RecordStore,
        run_role: Callable[[str, Role], Awaitable[None]],
        start_task: Start,
        stop_reason: str | None = None,
        new_id: Callable[[], str] = random_id,
        wall_clock: Callable[[], float] = time.time,
    ) -> None:
        """`run_role` runs a producer or a cleaner for one name, on a connection of its own."""
        super().__init__(name)
        self.store, self.new_id, self.wall_clock = store, new_id, wall_clock
        self.jobs: dict[str, Job] = {}
        self.requested: set[str] = set()  # names whose request still awaits its answer
        self.broker_problem: str | None = None  # why the embedded broker cannot save
        self._run_role, self._start_task, self._stop_reason = run_role, start_task, stop_reason
        self._due: dict[str, None] = {}  # names that may need restoring, in order
        self._overwritten: set[str] = set()  # by the late messages of a run that was displaced
        self._is_outdated = self._has_embedded_broker = False

    @property
    def playing(self) -> set[str]:
        """The names that it plays, or has been asked to."""
        return self.requested | {name for name, job in self.jobs.items() if not job.role.done}

    @property
    def resuming(self) -> list[str]:
        """The names whose run is being restored, and has had no heartbeat yet."""
        views = {
            name: self.tournaments.get(name) for name, job in self.jobs.items() if job.restores
        }
        return [name for name, view in views.items() if view and not (view.live or view.over)]

    def knows(self, name: str) -> bool:
        return super().knows(name) and not self._is_coming_back(name)

    def knows_all(self) -> bool:
        return super().knows_all() and not any(
            map(self._is_coming_back, chain(self.jobs, self._due))
        )

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        if self._is_outdated and isinstance(event, Envelope | Subscribed):
            self._is_outdated, self.broker_problem = False, None
            self.forget()
        if isinstance(event, Envelope) and event.channel == SAVING_PROBLEM:
            message = event.message
            self.broker_problem = message.cause if isinstance(message, SavingProblem) else None
            return []
        out = super().receive(event, now)
        match event:
            case Envelope(channel="state", message=None):
                self._on_cleared(event.name)
            case Envelope(message=State() as state, stored=False):
                self._check_overwritten(event.name, state)
                self._follow(event.name)
            case Envelope(name, message=State() | Result()) | Fetched(fetch=Fetch(name)):
                self._follow(name)
            case Subscribed():
                self._has_embedded_broker = event.is_embedded
            case Connection(up=False):
                self._is_outdated = True
            case Connection():
                # A request that fails may yet put its name's records back.
                self._due = dict.fromkeys([*self._names_to_restore(), *self.requested])
                if self._has_embedded_broker:  # another broker may hang up on a $SYS filter
                    return [*out, Listen(EVERY, SAVING_PROBLEM, on=True)]
        return out

    def tick(self, now: float) -> Sequence[Effect]:
        for name in list(islice(self._due, MAX_FETCHES if self.connection.up else 0)):
            if len(self.jobs) < MAX_JOBS and name not in self.jobs and name not in self.requested:
                self._restore_if_needed(name, now)
        return super().tick(now)

    def producer(self, kept: Kept, may_take: MayTake, replace: bool = True) -> Producer:
        record = kept.record
        return Producer(
            kept.guide,
            record.name,
            Pace(record.rate, record.paused, record.skip_to),
            timeout=DEFAULT_TIMEOUT,
            replace=replace,
            checkpoint=record,
            may_take=may_take,
            stop_reason=self._stop_reason,
            window=self._window,
            new_id=self.new_id,
            wall_clock=self.wall_clock,
        )

    def start(self, name: str, role: Role, restores: bool = False) -> Job:
        async def run() -> None:
            try:
                await self._run_role(name, role)
            except RpsError as error:  # one tournament's failure must not stop the server
                role.fail(error)
            if isinstance(role, Producer):
                self._on_ended(role)

        self.jobs[name] = job = Job(role, self._start_task(run()), restores)
        job.task.add_done_callback(lambda _: self.jobs.pop(name))
        return job

    async def close(self) -> None:
        self._due.clear()
        if tasks := [job.task for job in self.jobs.values() if job.task.cancel()]:
            await asyncio.wait(tasks)

    def _state_of(self, name: str) -> State | None:
        view = self.tournaments.get(name)
        return view.state if view else None

    def _follow(self, name: str) -> None:
        state = self._state_of(name)
        kept = self.store.of(name).get(state.run) if state else None
        if state and kept and kept.record.broker in (self.store.broker, None):
            record = kept.record.following(state, self.tournaments[name], self.store.broker)
            if record != kept.record:
                self.store.put(Kept(record, kept.guide))

    def _on_cleared(self, name: str) -> None:
        """It is a removal, unless we are playing under the name, which brings it back."""
        if name not in self.playing:
            for kept in self.store.own(name):
                self.store.delete(kept.record)

    def _check_overwritten(self, name: str, state: State) -> None:
        if kept := self.store.current(name):
            if kept.record.has_displaced(state):
                self._overwritten.add(name)
                self._due[name] = None
            elif not state.final:  # a live producer repairs its own messages
                self._overwritten.discard(name)

    def _on_ended(self, producer: Producer) -> None:
        """Its last messages may be lost. A run that failed by its own fault is not tried again."""
        if error := producer.error or (isinstance(producer.ending, RpsError) and producer.ending):
            log.warning("%s: %s", producer.name, error)
        has_failed = producer.state is not None and producer.state.phase == "failed"
        if isinstance(producer.ending, NoConnection) or (producer.echoed and not has_failed):
            self._due[producer.name] = None

    def _names_to_restore(self) -> list[str]:
        """Unfinished runs come first."""
        names = [name for name in self.store.names if self.name in (None, name)]
        records = [kept.record for kept in map(self.store.current, names) if kept]
        records.sort(key=lambda record: record.result is not None)
        return [each.name for each in records if each.needs_restoring(self._state_of(each.name))]

    def _is_coming_back(self, name: str) -> bool:
        """Whether the broker lacks a run that is about to be restored."""
        is_due = name in self._due or (name in self.jobs and self.jobs[name].restores)
        kept, state = self.store.current(name) if is_due else None, self._state_of(name)
        return kept is not None and (state is None or kept.record.has_displaced(state))

    def _restore_if_needed(self, name: str, now: float) -> None:
        view, kept = self.track(name, now), self.store.current(name)
        is_playing = kept and view.state and view.state.run == kept.record.run and view.live
        if is_playing or self.is_fetching(name):
            return
        del self._due[name]
        is_overwritten = name in self._overwritten
        self._overwritten.discard(name)
        if kept is None:
            return
        record = kept.record

        def may_take(state: State | None) -> bool:
            is_ours = state is not None and state.run == record.run
            return record.needs_restoring(state) or (is_overwritten and is_ours)

        if may_take(view.state):
            self.start(name, self.producer(kept, may_take), restores=True)

    def _window(self) -> int:
        producers = (job.role for job in self.jobs.values() if isinstance(job.role, Producer))
        return shared_window(each.state for each in producers if each.state and not each.done)


def shared_window(states: Iterable[State]) -> int:
    """Fast runs share one window, or their queued rounds would delay viewers and controls."""
    return WINDOW // max(1, sum(map(_is_fast, states)))


def _is_fast(state: State) -> bool:
    is_racing = state.phase == "playing" and (state.rate == "max" or state.rate > EACH_ROUND_UP_TO)
    return (is_racing or state.sent < state.skip_to) and not state.waiting_for
