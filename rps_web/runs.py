"""Plays guides, each with a producer in the server's process, and resumes their unfinished runs.

A guide is stored before its run starts, and the run is recorded as unfinished once the broker has
passed it on. The record stays until the broker shows that the run is over or has been replaced.
Whenever a recorded run has no live producer, as after a restart of this server or a long outage of
the broker, a new producer resumes it from the broker's state, as `rps produce` would.
"""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NoReturn

from rps_core.errors import NameInUse, NoConnection, RpsError
from rps_core.junk import Junk
from rps_core.link import Link
from rps_core.messages import Result, State
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_core.tasks import Start
from rps_core.timing import DEFAULT_TIMEOUT, HEARTBEAT
from rps_live.storage import StorageError
from rps_live.tournament_view import TournamentView
from rps_web.fair_share import fair_window
from rps_web.guide_store import GuideStore, guide_id
from rps_web.options import WebOptions
from rps_web.tournaments import Tournaments
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.producer import Producer

START_TIMEOUT = 5.0  # seconds for the first heartbeat to come back from the broker
PROBE_TIMEOUT = 2.0  # seconds after that, to find out whether the broker answers at all
LEAVE_TIMEOUT = 1.0  # seconds for the producer of a run that has just ended to disconnect
SAVE_DELAY = 2.0  # seconds after which the embedded broker has surely saved a run's result

log = logging.getLogger("rps")


class Runs:
    def __init__(
        self,
        tournaments: Tournaments,
        store: GuideStore,
        settings: Settings,
        options: WebOptions,
        start_task: Start,
    ) -> None:
        self._reserved: set[str] = set()  # names that a request is about to play or remove
        self._tournaments, self._store, self._settings = tournaments, store, settings
        self._options, self._start_task = options, start_task
        self._producers: dict[str, Producer] = {}
        self._tasks: dict[str, asyncio.Task[object]] = {}
        self._unfinished = {
            name: state
            for name, state in store.unfinished_runs().items()
            if settings.name in (None, name)
        }
        self._from_last_start = set(self._unfinished)  # those that have not been resumed yet
        self._ended_at: dict[str, float] = {}  # when each one's producer here ended
        self._closing = False

    @property
    def busy_names(self) -> set[str]:
        return self._reserved | self._producers.keys()

    async def wait_until_free(self, name: str, view: TournamentView, advice: str) -> None:
        """Raise NameInUse, with this advice, if the name is playing."""

        def is_free() -> bool:
            return not view.live and name not in self.busy_names

        if not await self._tournaments.link.wait_until(is_free, LEAVE_TIMEOUT if view.over else 0):
            raise NameInUse(f"'{name}' is still playing: {advice}")

    @contextmanager
    def reserve(self, name: str) -> Iterator[None]:
        """Keep other requests off a free name during the block."""
        self._reserved.add(name)
        try:
            yield
        finally:
            self._reserved.remove(name)

    async def play(self, name: str, view: TournamentView, guide: Guide, pace: Pace) -> State:
        """Start a run under a reserved name, and return its state once the broker has it."""
        self._store.add(name, guide)
        try:
            if view.state and view.result:
                self._store.note_finished(name, view.state)
            producer = Producer(
                guide,
                name,
                pace,
                timeout=DEFAULT_TIMEOUT,
                window=self._window,
                stop_reason=None if self._options.data else "the server stopped",
            )
            self._launch(name, producer)
            state = await self._wait_for_start(name, view, producer)
        except RpsError:
            self._prune(name, view)
            raise
        self._set_unfinished(name, state)
        self._prune(name, view)
        return state

    def forget(self, name: str) -> None:
        self._store.remove(name)
        self._unfinished.pop(name, None)

    async def keep_resuming(self) -> NoReturn:
        await self._tournaments.link.wait_until(lambda: self._tournaments.viewer.connection.up)
        while True:
            for name, first_state in list(self._unfinished.items()):
                saved = time.monotonic() - self._ended_at.get(name, -math.inf) >= SAVE_DELAY
                if saved and name not in self.busy_names and not self._closing:
                    self._resume_or_drop(name, first_state)
            await asyncio.sleep(HEARTBEAT)

    async def close(self) -> None:
        self._closing = True
        if tasks := [task for task in self._tasks.values() if task.cancel()]:
            await asyncio.wait(tasks)

    def _resume_or_drop(self, name: str, first: State) -> None:
        viewer, view = self._tournaments.viewer, self._tournaments.look_up(name)
        state = view.state
        if not viewer.connection.up or (view.live and state and state.run == first.run):
            return
        if state and state.run == first.run and not view.over:
            self._resume(name, state)
        elif not viewer.knows(name):
            return
        elif self._was_never_saved(name, first, view):
            self._resume(name, first)
        else:
            self._set_unfinished(name, None)
            if state:
                self._prune(name, view)

    def _was_never_saved(self, name: str, first: State, view: TournamentView) -> bool:
        """Whether the embedded broker was killed in the second before it would have saved the run.

        On any other broker, a run that is absent may have been cleared while this server was down.
        """
        if not (self._options.embedded and name in self._from_last_start) or view.live:
            return False
        return view.state is None or view.state.sent_at < first.started_at

    def _resume(self, name: str, state: State) -> None:
        self._from_last_start.discard(name)
        if guide := self._store.load(name, guide_id(state)):
            pace = Pace(state.rate, state.phase == "paused", state.skip_to)
            lost = state is self._unfinished[name]
            self._launch(
                name,
                Producer(
                    guide,
                    name,
                    pace,
                    timeout=DEFAULT_TIMEOUT,
                    window=self._window,
                    new_run=state.run if lost else None,
                    resume_run=None if lost else state.run,
                    stop_reason=None if self._options.data else "the server stopped",
                ),
            )
        else:
            log.warning("%s: cannot resume run %s: its kept guide is damaged", name, state.run)
            self._set_unfinished(name, None)

    def _launch(self, name: str, producer: Producer) -> None:
        self._producers[name] = producer
        self._tasks[name] = self._start_task(self._produce(name, producer))

    def _window(self) -> int:
        return fair_window(each.state for each in self._producers.values() if each.state)

    async def _produce(self, name: str, producer: Producer) -> None:
        settings = replace(self._settings, name=name)
        try:
            async with link_for(producer, settings) as link:
                await drive(producer, link)
                self._note_ending(name, producer)
        except RpsError as error:  # one tournament's failure must not stop the server
            producer.ending = error
            self._note_ending(name, producer)
        finally:
            del self._producers[name], self._tasks[name]

    def _note_ending(self, name: str, producer: Producer) -> None:
        if name in self._unfinished or name in self._reserved:
            self._ended_at[name] = time.monotonic()
        if isinstance(producer.ending, RpsError):
            log.warning("%s: %s", name, producer.ending)
        if producer.state and isinstance(producer.ending, Result):
            with _logging_storage_errors(name):
                self._store.note_finished(name, producer.state)
        elif producer.state and producer.state.phase == "stopped":
            self._set_unfinished(name, None)

    async def _wait_for_start(self, name: str, view: TournamentView, producer: Producer) -> State:
        def has_started() -> bool:
            return view.state is not None and view.state.producer == producer.id

        def is_decided() -> bool:
            return has_started() or isinstance(producer.ending, RpsError)

        link, cause = self._tournaments.link, "the broker does not answer"
        if not await link.wait_until(is_decided, START_TIMEOUT) and await self._broker_answers(
            name
        ):
            cause = "the broker is slow to answer"
            if producer.state:
                cause = "the broker did not pass the run on; may this login publish?"
            await link.wait_until(is_decided, PROBE_TIMEOUT)  # it may only just have recovered
        if isinstance(producer.ending, RpsError):
            raise producer.ending
        if has_started():
            assert producer.state is not None
            return producer.state
        if task := self._tasks.get(name):
            task.cancel()
        raise NoConnection(cause)

    async def _broker_answers(self, name: str) -> bool:
        """Whether a new connection can subscribe. One that is open may be to a frozen broker."""
        try:
            settings = replace(self._settings, name=name)
            async with Link(settings, ["state"], Junk()) as probe, asyncio.timeout(PROBE_TIMEOUT):
                return await probe.up.wait()
        except TimeoutError:
            return False

    def _set_unfinished(self, name: str, first_state: State | None) -> None:
        self._from_last_start.discard(name)
        if first_state:
            self._unfinished[name] = first_state
        else:
            self._unfinished.pop(name, None)
            self._ended_at.pop(name, None)
        with _logging_storage_errors(name):
            self._store.set_unfinished(name, first_state)

    def _prune(self, name: str, view: TournamentView) -> None:
        current, last = guide_id(view.state) if view.state else None, view.last_result
        with _logging_storage_errors(name):
            self._store.prune(name, current, last.run if last else None)


@contextmanager
def _logging_storage_errors(name: str) -> Iterator[None]:
    """For writes that no request waits for. The run goes on without them."""
    try:
        yield
    except StorageError as error:
        log.warning("%s: %s", name, error)
