"""Carries out the records' requests, with a producer or a cleaner in the server's process.

A request is written first. Then `settle` takes whatever step is due, and repeats twice a second. So
the same code serves a new request, a restart of this server and the end of an outage.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

from aiohttp import web

from rps_core.errors import NameInUse, RpsError, Unfinished
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Settings
from rps_core.mqtt.shell import drive, link_for
from rps_core.protocol.messages import Control, State
from rps_core.protocol.timing import DEFAULT_TIMEOUT, EACH_ROUND_UP_TO, HEARTBEAT, WINDOW
from rps_core.protocol.topics import Envelope
from rps_core.storage import StorageError
from rps_core.tasks import Start
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.cleaner import Cleaner
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.producer import Producer, random_id
from rps_web.options import WebOptions
from rps_web.records import Record, Request, guide_id, next_step
from rps_web.tournaments import Tournaments

CONFIRM_TIMEOUT = 5.0  # seconds without progress before a request is answered as not confirmed
LEAVE_TIMEOUT = 1.0  # seconds for the producer of a run that has its result to finish
RETRY_AFTER = 2.0  # seconds after a producer or a cleaner has failed

log = logging.getLogger("rps")


class Job(NamedTuple):
    role: Producer | Cleaner
    link: Link
    task: asyncio.Task[object]

    async def is_ignored(self) -> bool:
        """Whether the broker acknowledges a producer's states, and yet does not deliver them."""
        role = self.role
        if not (isinstance(role, Producer) and role.state):
            return False
        return await self.link.flush() and not role.echoed


class Runs:
    def __init__(
        self,
        tournaments: Tournaments,
        settings: Settings,
        options: WebOptions,
        start_task: Start,
        on_change: Callable[[], None],
    ) -> None:
        self._tournaments, self._store, self._settings = tournaments, tournaments.store, settings
        self._options, self._start_task, self._on_change = options, start_task, on_change
        self._broker = "embedded" if options.embedded else ",".join(map(str, settings.broker.nodes))
        self._jobs: dict[str, Job] = {}
        self._answering: set[str] = set()  # names whose request still awaits its answer
        self._seen_at: dict[str, float] = {}  # when the broker first showed a pending request
        self._closing = False

    @property
    def busy_names(self) -> set[str]:
        return self._answering | {name for name, job in self._jobs.items() if not job.role.done}

    async def wait_until_free(self, name: str, view: TournamentView) -> bool:
        """Return False if the name is playing. A request that is not confirmed can be replaced."""

        def is_free() -> bool:
            is_replaceable = name not in self._answering and self._is_pending(name)
            return not view.live and (name not in self.busy_names or is_replaceable)

        return await self._tournaments.link.wait_until(is_free, LEAVE_TIMEOUT if view.over else 0)

    async def play(self, name: str, view: TournamentView, guide: Guide, pace: Pace) -> str:
        """Start a new run under a free name, and return its id once the broker has it."""
        if problem := self._options.saving_problem():
            raise StorageError(f"a result could not be saved just now: {problem}")
        fields = {"guide": guide_id(guide), "rate": pace.rate, "paused": pace.paused}
        request = self._new_request(view, wanted="play", run=random_id(), **fields)
        await self._ask(name, lambda record: record.replaced(request, guide, view))
        return request.run

    async def remove(self, name: str, view: TournamentView) -> None:
        await self._ask(name, lambda _: Record(self._new_request(view, wanted="remove")))
        now, options = time.time(), self._options  # once it is saved, no restart can undo it
        await self._tournaments.link.wait_until(
            lambda: options.has_saved(now) or options.saving_problem(), CONFIRM_TIMEOUT
        )

    async def note_control(self, name: str, control: Control) -> None:
        """Record a Stop before it is sent. If the disk refuses, the run must stop all the same."""
        state = (view := self._tournaments.track(name)).state

        def stopped(record: Record) -> Record:
            is_ours = state and record.request and record.request.run == state.run
            return record.changed(wanted="stop") if is_ours else record

        if state and control.action == "stop" and control.applies_to(state.producer, state.run):
            has_expired = control.expires_at is not None and state.sent_at > control.expires_at
            with suppress(StorageError):
                if view.live and not has_expired:
                    await self._store.update(name, stopped)

    async def settle(self, name: str) -> None:
        """Bring a name's record up to date with the broker, and take the step that is due."""
        with suppress(StorageError):  # the scoreboard shows it, and the next call tries again
            await self._store.update(name, partial(self._up_to_date, name))
        self._on_change()
        record, view = self._store.record(name), self._view(name)
        if record.request is None or self._closing or not self._tournaments.viewer.connection.up:
            return
        is_pending = self._is_pending(name) and self._tournaments.viewer.knows(name)
        match step := next_step(record, view, is_pending):
            case "stop":
                control = Control(action="stop", run=record.request.run)
                self._tournaments.link.send([Envelope(name, "control", control)])
            case "start" | "resume" | "clear":
                if name not in self._jobs:
                    self._launch(name, self._role_for(name, record.request, step == "resume"))

    async def keep_settling(self) -> NoReturn:
        await self._tournaments.link.wait_until(lambda: self._tournaments.viewer.connection.up)
        while True:
            for name in self._names():
                await self.settle(name)
            await asyncio.sleep(HEARTBEAT)

    async def close(self) -> None:
        """End every job, and write what has changed. It raises StorageError if that fails."""
        self._closing = True
        await self._cancel(list(self._jobs))
        for name in self._names():
            await self._store.update(name, partial(self._up_to_date, name))

    async def _ask(self, name: str, change: Callable[[Record], Record]) -> None:
        """Record a request, and wait until the broker shows it."""
        self._answering.add(name)
        try:
            old = await self._store.update(name, change)
            self._seen_at.pop(name, None)
            await self._cancel([name])
            await self.settle(name)
            try:
                await self._confirmation(name)
            except NameInUse:  # another producer came first, so the request is withdrawn
                await self._store.update(name, lambda _: old)
                raise
            await self.settle(name)
        finally:
            self._answering.remove(name)

    async def _confirmation(self, name: str) -> None:
        job, link = self._jobs.get(name), self._tournaments.link

        def is_decided() -> object:
            return not self._is_pending(name) or (job and job.role.error)

        # A cleaner has a timeout of its own, and a long log may take it longer.
        is_clearing = job is not None and isinstance(job.role, Cleaner)
        await link.wait_until(is_decided, DEFAULT_TIMEOUT if is_clearing else CONFIRM_TIMEOUT)
        cause: object = "the broker does not answer"
        if job and not is_decided() and await job.is_ignored():
            cause = "the broker did not pass the run on; may this login publish?"
        if job and isinstance(job.role.error, NameInUse):
            raise job.role.error
        if self._is_pending(name):
            cause = (job and job.role.error) or cause
            text = f"{cause}; the request is recorded, and the server keeps trying"
            raise web.HTTPServiceUnavailable(text=text, headers={"X-Control-Sent": "true"})

    def _new_request(self, view: TournamentView, **fields: Any) -> Request:
        now = max(time.time(), view.state.started_at if view.state else 0.0)  # clocks differ
        return Request(asked_at=now, pending_on=self._broker, **fields)

    def _names(self) -> list[str]:
        return [name for name in self._store.records if self._settings.name in (None, name)]

    def _view(self, name: str) -> TournamentView:
        """A broker may leave a name out of its listing, so one with no ending is fetched."""
        view = self._tournaments.viewer.tournaments.get(name)
        is_certain = view is not None and (view.over or view.fetched_by_name)
        return view if view and is_certain else self._tournaments.track(name)

    def _is_pending(self, name: str) -> bool:
        request, state = self._store.record(name).request, self._view(name).state
        if request is None or request.pending_on != self._broker or name in self._seen_at:
            return False
        return state is None or state.run != request.run

    def _up_to_date(self, name: str, record: Record) -> Record:
        view, request = self._view(name), record.request
        if not (request and request.pending_on):
            self._seen_at.pop(name, None)
        else:
            if view.state and view.state.run == request.run:
                self._seen_at.setdefault(name, time.time())
            if name in self._seen_at and self._options.has_saved(self._seen_at[name]):
                is_removed = request.wanted == "remove"
                record = Record() if is_removed else record.changed(pending_on=None)
        return record.following(view)

    def _role_for(self, name: str, request: Request, resume: bool) -> Producer | Cleaner:
        if request.wanted == "remove":
            return Cleaner(name, CONFIRM_TIMEOUT)
        playing = Pace(request.rate, request.paused, request.skip_to)
        return Producer(
            self._store.record(name).guides[request.guide].guide,
            name,
            playing if request.wanted == "play" else Pace(request.rate, paused=True),
            timeout=DEFAULT_TIMEOUT,
            replace=True,
            window=self._window,
            new_run=None if resume else request.run,
            resume_run=request.run if resume else None,
            stop_reason=None if self._options.data else "the server stopped",
        )

    def _window(self) -> int:
        producers = (role for role, _, _ in self._jobs.values() if isinstance(role, Producer))
        return shared_window(each.state for each in producers if each.state and not each.done)

    def _launch(self, name: str, role: Producer | Cleaner) -> None:
        link = link_for(role, replace(self._settings, name=name))
        self._jobs[name] = job = Job(role, link, self._start_task(self._run(name, role, link)))
        job.task.add_done_callback(lambda _: self._jobs.pop(name))

    async def _run(self, name: str, role: Producer | Cleaner, link: Link) -> None:
        state_before = self._view(name).state
        try:
            async with link:
                await drive(role, link)
            if isinstance(role, Producer):
                role.result()
            else:
                self._seen_at[name] = time.time()
                self._forget(name, "state", "previous")
        except RpsError as error:  # one tournament's failure must not stop the server
            role.fail(error)
            log.warning("%s: %s", name, error)
            found_no_run = isinstance(role, Producer) and not role.state
            is_unchanged = self._view(name).state is state_before
            if found_no_run and isinstance(error, Unfinished) and is_unchanged:
                self._forget(name, "state")
            await asyncio.sleep(RETRY_AFTER)

    def _forget(self, name: str, *channels: str) -> None:
        """These are gone from the broker, although our viewer may have missed that in an outage."""
        for channel in channels:
            self._tournaments.viewer.receive(Envelope(name, channel, None), time.monotonic())

    async def _cancel(self, names: Iterable[str]) -> None:
        if tasks := [job.task for job in map(self._jobs.get, names) if job and job.task.cancel()]:
            await asyncio.wait(tasks)


def shared_window(states: Iterable[State]) -> int:
    """Fast runs share one window, or their queued rounds would delay viewers and controls."""
    return WINDOW // max(1, sum(map(_is_fast, states)))


def _is_fast(state: State) -> bool:
    is_racing = state.phase == "playing" and (state.rate == "max" or state.rate > EACH_ROUND_UP_TO)
    return (is_racing or state.sent < state.skip_to) and not state.waiting_for
