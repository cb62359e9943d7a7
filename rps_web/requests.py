"""Plays a guide under a name, or removes one. A request happens now, or it fails.

Each request names the run that its user has seen, and its role checks that on the broker as it
acts. If the deadline comes first, the role is cancelled and the records are put back as they were.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from rps_core.errors import NameInUse, NoConnection, RpsError, Unconfirmed
from rps_core.protocol.messages import State
from rps_core.storage import StorageError
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.cleaner import NOT_CONFIRMED, Cleaner
from rps_simulator.guide import Guide
from rps_simulator.last_result import other_result
from rps_simulator.lease import other_run
from rps_simulator.pace import Pace
from rps_web.keeper import Keeper
from rps_web.records import Kept, Record, guide_id

ANSWER_WITHIN = 4.5  # seconds
NO_ANSWER = "the broker does not answer"

WaitUntil = Callable[[Callable[[], object], float], Awaitable[bool]]  # as `Link.wait_until`


class Request:
    """One request for a name. `seen` is the run that the name must hold, or None for none."""

    def __init__(
        self, keeper: Keeper, wait_until: WaitUntil, name: str, seen: str | None, deadline: float
    ) -> None:
        self._keeper, self._store, self._wait_until = keeper, keeper.store, wait_until
        self._name, self._seen, self._deadline = name, seen, deadline

    async def play(self, guide: Guide, pace: Pace, replace: bool) -> str:
        """Start a new run, and return its id once the broker has it and the record is saved."""
        store = self._store
        async with self._holding_name("stop it, or choose another name"):
            kept = Kept(self._new_record(guide, pace, replace), guide)
            store.put(kept)  # it names no broker until its run is seen, so it cannot be restored
            try:
                await store.saver.save()
                await self._start_run(kept, replace)
            except BaseException:
                store.delete(kept.record)
                raise
            previous = kept.record.previous
            for record, _ in store.own(self._name):
                if record.broker and record.run not in (kept.record.run, previous and previous.run):
                    store.delete(record)
            try:
                await store.saver.save()
            except StorageError as error:
                raise Unconfirmed(f"the run has begun, but may not be kept: {error}") from None
            return kept.record.run

    async def remove(self) -> None:
        async with self._holding_name("stop it first"):
            removed = self._store.own(self._name)
            for kept in removed:
                self._store.delete(kept.record)
            try:
                await self._store.saver.save()
                await self._clear()
            except BaseException:
                for kept in removed:
                    self._store.put(kept)
                raise

    @asynccontextmanager
    async def _holding_name(self, advice: str) -> AsyncIterator[None]:
        keeper, name = self._keeper, self._name
        if name in keeper.requested:
            raise NameInUse(f"'{name}' is busy with another request")
        keeper.requested.add(name)
        try:
            await self._wait(lambda: self._is_playing() or not self._is_busy())
            if not self._is_as_seen(self._view().state):
                raise other_run(name)
            if self._is_busy():
                raise NameInUse(f"'{name}' is still playing: {advice}")
            yield
        finally:
            keeper.requested.remove(name)

    def _new_record(self, guide: Guide, pace: Pace, replace: bool) -> Record:
        keeper, earlier = self._keeper, self._store.current(self._name)
        if keeper.broker_problem:
            raise StorageError(f"a result could not be saved just now: {keeper.broker_problem}")
        last = self._view().last_result
        if earlier and self._seen in (None, earlier.record.run):  # the broker may have lost it
            last = earlier.record.result or last or earlier.record.previous
        if last and not (replace or last.agrees_with(guide.verdict())):
            raise other_result(self._name, last, "choose another name, or add ?replace=true")
        not_before = earlier.record.created_at + 0.001 if earlier else 0.0  # a clock can go back
        record = Record(
            name=self._name,
            run=keeper.new_id(),
            guide=guide_id(guide),
            rate=pace.rate,
            paused=pace.paused,
            replaced=self._seen,
            previous=last,
            created_at=max(keeper.wall_clock(), not_before),
        )
        self._store.check_room(record)
        return record

    async def _start_run(self, kept: Kept, replace: bool) -> None:
        producer = self._keeper.producer(kept, self._is_as_seen, replace)
        job = self._keeper.start(self._name, producer)

        def has_begun() -> bool:
            state = self._view().state
            return state is not None and state.run == kept.record.run

        if not await self._wait(lambda: has_begun() or (producer.done and not producer.echoed)):
            job.task.cancel()
        if not has_begun():
            error = producer.error or producer.ending
            may_have_begun = producer.state is not None and not isinstance(error, NameInUse)
            raise self._failure(error, was_sent=may_have_begun)

    async def _clear(self) -> None:
        cleaner = Cleaner(self._name, ANSWER_WITHIN, self._is_as_seen)
        job = self._keeper.start(self._name, cleaner)

        def is_gone() -> bool:
            return cleaner.has_begun and not (self._view().state or self._view().last_result)

        await self._wait(lambda: cleaner.error or (cleaner.done and is_gone()))
        if cleaner.error or not (is_gone() and cleaner.has_cleared):  # a long log may take longer
            job.task.cancel()
            raise self._failure(cleaner.error, was_sent=cleaner.has_begun)

    def _failure(self, error: object, was_sent: bool) -> RpsError:
        if was_sent:
            return Unconfirmed(NOT_CONFIRMED)
        cause = self._keeper.connection.reason or NO_ANSWER
        return error if isinstance(error, RpsError) else NoConnection(cause)

    def _view(self) -> TournamentView:
        return self._keeper.track(self._name, asyncio.get_running_loop().time())

    def _is_as_seen(self, state: State | None) -> bool:
        return (state.run if state else None) == self._seen

    def _is_busy(self) -> bool:
        return self._view().live or self._name in self._keeper.jobs

    def _is_playing(self) -> bool:
        """Otherwise, whoever has the name is about to leave it."""
        view = self._view()
        return view.loops or (view.live and not view.over) or self._name in self._keeper.resuming

    async def _wait(self, condition: Callable[[], object]) -> bool:
        return await self._wait_until(condition, self._deadline - asyncio.get_running_loop().time())
