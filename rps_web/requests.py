"""Plays a guide under a name, or removes one. A request happens now, or it fails.

Each request names the run that its user has seen. Its producer or cleaner checks that again behind
the fence, just before its first write. If the deadline comes first, the role is cancelled.

A request succeeds only once its effect is on the disk: the guide in the folder, and the broker's
messages if the broker is the embedded one.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from rps_core.errors import NameInUse, NoConnection, RpsError, Unconfirmed
from rps_core.mqtt.link import Link
from rps_core.protocol.messages import Result, State
from rps_core.storage import NotSaved, StorageError
from rps_core.text import count_of
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.cleaner import NOT_CONFIRMED, Cleaner
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.protection import Precondition, protection
from rps_web.decisions import listed
from rps_web.errors import PreconditionFailed
from rps_web.keeper import Keeper
from rps_web.records import Record, guide_id

ANSWER_WITHIN = 4.5  # seconds in which a request acts, or fails
SAVE_WITHIN = 1.0  # further seconds for the broker to confirm its save
NO_ANSWER = "the broker does not answer"
REPLACE_ADVICE = "choose another name, or add ?replace=true"


class Request:
    """One user's request to change a name. Call one of its public methods, once."""

    def __init__(
        self,
        keeper: Keeper,
        link: Link,
        name: str,
        seen: str | None,
        seconds_left: Callable[[], float],
    ) -> None:
        """Create a request, which does nothing yet.

        Args:
            keeper: The server's view of the broker, with its records and its writers.
            link: The keeper's link to the broker.
            name: The tournament to change.
            seen: The run that the name must still hold, or None if it must have no run.
            seconds_left: Returns the time until the request's deadline.
        """
        self._keeper, self._store, self._writers = keeper, keeper.store, keeper.writers
        self._link, self._name, self._seen, self._seconds_left = link, name, seen, seconds_left

    async def upload(self, guide: Guide, pace: Pace, replace: bool) -> str:
        """Play an uploaded guide, and return the run's id.

        Unlike `play`, it is refused if the name has another listed guide. With `replace`, it
        deletes the name's listed guides instead.
        """
        async with self._holding_name("stop it, or choose another name"):
            others = {each.guide for each in listed(self._store.of(self._name), self._view())}
            if others and guide_id(guide) not in others and not replace:
                length = count_of(max(others).rounds, "round")
                raise PreconditionFailed(
                    f"'{self._name}' holds another guide ({length}), whose run the broker "
                    f"does not have: {REPLACE_ADVICE}"
                )
            replaced = [each for each in self._store.of(self._name) if each.guide in others]
            record = self._new_record(guide, pace)
            return await self._play(record, guide, pace, replace, replaced if replace else [])

    async def play(self, guide: Guide, pace: Pace, replace: bool, background: bool = False) -> str:
        """Start a new run, and return its id once it has begun and is saved.

        Without `replace`, it is refused if it would replace another guide's result or unfinished
        run. A `background` run is one that no page follows.
        """
        async with self._holding_name("stop it, or choose another name"):
            record = self._new_record(guide, pace, background)
            return await self._play(record, guide, pace, replace, [])

    async def remove(self, with_listed: bool) -> None:
        """Clear the name on the broker, and delete the guides of its runs."""
        async with self._holding_name("stop it first"):
            await self._clear()  # the keeper sees that, and deletes the guides
            await self._confirm_saved(f"'{self._name}' is removed")
            await self._delete(self._store.of(self._name) if with_listed else [], "it is removed")

    async def remove_listed(self, record: Record) -> None:
        """Delete one listed guide, and leave the broker alone."""
        with self._writers.reserve(self._name):
            same = [each for each in self._store.of(self._name) if each.guide == record.guide]
            await self._delete(same, "the guide is removed")

    @asynccontextmanager
    async def _holding_name(self, advice: str) -> AsyncIterator[None]:
        """Reserve the name, and refuse unless it holds the run that was seen and has no writer."""
        with self._writers.reserve(self._name):
            await self._wait(lambda: self._is_playing() or not self._has_writer())
            if error := self._check_seen(self._view().state):
                raise error
            if self._has_writer():
                raise NameInUse(f"'{self._name}' is still playing: {advice}")
            yield

    async def _play(
        self, record: Record, guide: Guide, pace: Pace, replace: bool, replaced: list[Record]
    ) -> str:
        """Save the guide, start its run, and then delete the guides that it has replaced."""

        def precondition(state: State | None, last: Result | None) -> RpsError | None:
            loss = None if replace else protection(self._name, guide, state, last)
            refusal = PreconditionFailed(f"{loss}: {REPLACE_ADVICE}") if loss else None
            return self._check_seen(state) or refusal

        store, view = self._store, self._view()
        if error := precondition(view.state, view.last_result):
            raise error
        if problem := self._link.saving_problem:
            raise StorageError(f"the guide was not played, since saving is failing: {problem}")
        store.check_room(record)
        # The guide of the last result stays until the new run has a result of its own.
        last_run = view.last_result and view.last_result.run
        for each in store.of(self._name):
            if each.run != last_run and (each.run == self._seen or each.guide == record.guide):
                replaced.append(each)
        store.put(record, guide)
        try:
            await store.saver.save()
            await self._start_run(record, guide, pace, precondition)
        except BaseException:
            store.delete(record)  # so that the run is not resumed, even if its state arrives late
            raise
        await self._confirm_saved("the run has begun")
        await self._delete(replaced, "the run has begun")
        return record.run

    def _new_record(self, guide: Guide, pace: Pace, background: bool = False) -> Record:
        return Record(
            name=self._name,
            run=self._writers.new_id(),
            guide=guide_id(guide),
            rate=pace.rate,
            created_at=self._writers.wall_clock(),
            background=background,
        )

    async def _start_run(
        self, record: Record, guide: Guide, pace: Pace, precondition: Precondition
    ) -> None:
        """Start a producer, and wait until the broker shows its run. Otherwise cancel it."""
        producer = self._writers.play(self._name, record.run, guide, pace, precondition)

        def has_begun() -> bool:
            state = self._view().state
            return state is not None and state.run == record.run

        await self._wait(lambda: has_begun() or (producer.done and not producer.echoed))
        if not has_begun():
            self._writers.cancel(self._name)
            raise self._failure(producer.error or producer.ending, producer.state is not None)

    async def _clear(self) -> None:
        """Start a cleaner, and wait until the broker shows an empty name. Otherwise cancel it."""
        cleaner = Cleaner(self._name, ANSWER_WITHIN, lambda state, last: self._check_seen(state))
        self._writers.start(self._name, cleaner)

        def is_gone() -> bool:
            return cleaner.has_begun and not (self._view().state or self._view().last_result)

        await self._wait(lambda: cleaner.error or (cleaner.done and is_gone()))
        # The tournament counts as removed even if the cleaner is still deleting a long log.
        if cleaner.error or not (is_gone() and cleaner.has_cleared):
            self._writers.cancel(self._name)
            raise self._failure(cleaner.error, cleaner.has_begun)

    async def _confirm_saved(self, what: str) -> None:
        await self._link.confirm_saved(what, max(0.0, self._seconds_left()) + SAVE_WITHIN)

    async def _delete(self, records: Iterable[Record], what: str) -> None:
        """Delete these records, and save the folder. `what` says what the request has done."""
        for record in records:
            self._store.delete(record)
        try:
            await self._store.saver.save()
        except StorageError as error:
            raise NotSaved(f"{what}, but that is not saved: {error}") from None

    def _failure(self, error: object, was_sent: bool) -> RpsError:
        """Return a failed request's error. If it has sent anything, it may still have acted."""
        if was_sent:
            return Unconfirmed(NOT_CONFIRMED)
        cause = self._keeper.connection.reason or NO_ANSWER
        return error if isinstance(error, RpsError) else NoConnection(cause)

    def _check_seen(self, state: State | None) -> RpsError | None:
        """Return why the request must not act on a name with this state, if it must not."""
        if (state.run if state else None) != self._seen:
            return PreconditionFailed(
                f"that is no longer the current run of '{self._name}'"
                if self._seen
                else f"'{self._name}' has got another run meanwhile"
            )
        return NoConnection(NO_ANSWER) if self._seconds_left() < 0 else None

    def _view(self) -> TournamentView:
        return self._keeper.track(self._name, asyncio.get_running_loop().time())

    def _has_writer(self) -> bool:
        return self._view().live or self._name in self._writers.jobs

    def _is_playing(self) -> bool:
        """Whether a run is in progress. False if its producer is only shutting down."""
        view = self._view()
        return view.loops or (view.live and not view.over) or self._name in self._keeper.resuming

    async def _wait(self, condition: Callable[[], object]) -> None:
        """Wait until the condition holds, or the deadline passes."""
        await self._link.wait_until(condition, self._seconds_left())
