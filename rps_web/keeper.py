"""The web server's viewer, which also carries out the decisions on its kept guides.

It shows only what the broker holds: on each new connection it starts again from the replay. It
reviews a name's records then, and whenever the name's state or result changes. `decisions.py` has
the table that it follows. Its one unasked write is to resume an unfinished run.
"""

import asyncio
import logging
from collections.abc import Sequence
from typing import assert_never

from rps_core.errors import RpsError
from rps_core.protocol.messages import Result, State
from rps_core.protocol.role import Connection, Effect, Event, Fetch, Fetched, Subscribed
from rps_core.protocol.topics import Envelope
from rps_core.text import count_of
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer
from rps_simulator.pace import Pace
from rps_web.decisions import decide, listed
from rps_web.errors import PreconditionFailed
from rps_web.records import Record, RecordStore
from rps_web.writers import Writers

RETRY_AFTER = 5.0  # seconds between attempts to resume one run

log = logging.getLogger("rps")


class Keeper(Viewer):
    """A viewer that also resumes, lists and deletes the server's kept guides."""

    def __init__(self, name: str | None, store: RecordStore, writers: Writers) -> None:
        super().__init__(name)
        self.store, self.writers = store, writers
        self.listed: dict[str, list[Record]] = {}  # the guides whose runs the broker lacks, by name
        self._resume_at: dict[str, float] = {}  # by name: the earliest time for the next attempt
        self._is_outdated = False  # whether the views are from a connection that has ended
        self._logged_runs: set[str] = set()  # the listed runs that the log last counted
        self._has_logged = False  # whether the listed guides were counted on this connection
        writers.on_free = self.review

    @property
    def resuming(self) -> list[str]:
        """The names whose run is being resumed, and has had no heartbeat yet."""
        views = {name: self.tournaments.get(name) for name in self._resume_at}
        return [
            name
            for name, view in views.items()
            if view and self.writers.producer_of(name) and not (view.live or view.over)
        ]

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        if self._is_outdated and isinstance(event, Envelope | Subscribed):
            self._is_outdated = self._has_logged = False
            self.forget()
        if isinstance(event, Envelope) and event.channel == "state" and event.message is None:
            self._on_cleared(event.name)  # before the view forgets what the name held
        out = super().receive(event, now)
        match event:
            case Envelope(name, "state" | "result" | "previous") | Fetched(fetch=Fetch(name)):
                self.review(name)
            case Connection(up=True):
                for name in list(self.store.names):
                    self.review(name)
            case Connection():
                self._is_outdated = True
                self._resume_at.clear()
        return out

    def tick(self, now: float) -> Sequence[Effect]:
        for name, resume_at in self._resume_at.items():
            view = self.tournaments.get(name)
            if view and not view.live and now >= resume_at and self.writers.is_free(name):
                self._resume_at[name] = now + RETRY_AFTER
                self._resume(name, view)
        out = super().tick(now)
        if self.is_listed and not self._has_logged:
            self._log_listed()
        return out

    def review(self, name: str) -> None:
        """Carry out the decision on each of the name's records."""
        if not self.connection.up or self.name not in (None, name):
            return
        self.listed.pop(name, None)
        resume_at = self._resume_at.pop(name, 0.0)
        if not (records := self.store.of(name)) or not (view := self._certain_view(name, records)):
            return
        for record in records:
            match decision := decide(record, view):
                case "resume":
                    self._resume_at[name] = resume_at
                case "keep":
                    self._note_if_stopped(record, view.state)
                case "delete":
                    self.store.delete(record)
                case "list":
                    pass
                case _:
                    assert_never(decision)
        # A run that is just starting, or whose producer is reconnecting, is not missing.
        if self.writers.is_free(name) and (missing := listed(self.store.of(name), view)):
            self.listed[name] = missing

    def _certain_view(self, name: str, records: list[Record]) -> TournamentView | None:
        """Return the name's view, or None if it must be fetched first. A review follows that.

        A wildcard's replay can leave names out, so only a fetch by name shows that a run is absent.
        """
        view = self.tournaments.get(name)
        if view and all(decide(each, view) in ("keep", "resume") for each in records):
            return view
        view = self.track(name, asyncio.get_running_loop().time())
        return None if self.is_fetching(name) else view

    def _note_if_stopped(self, record: Record, state: State | None) -> None:
        """Record that this run was stopped, if the state says so."""
        if state and (state.run, state.phase) == (record.run, "stopped") and not record.stopped:
            stopped = record.model_copy(update={"stopped": True})
            self.store.put(stopped, self.store.guides[record.run])

    def _on_cleared(self, name: str) -> None:
        """Delete the guides of the runs that someone has just removed from the broker."""
        view = self.tournaments.get(name)
        if view is None or self.writers.producer_of(name):  # our producer will write its run again
            return
        removed = {each.run for each in (view.state, view.previous) if each}
        for record in self.store.of(name):
            if record.run in removed:
                self.store.delete(record)

    def _resume(self, name: str, view: TournamentView) -> None:
        """Start a producer, which checks again on its own connection that the run is unfinished."""
        assert view.state is not None
        state, run = view.state, view.state.run

        def is_still_unfinished(found: State | None, last: Result | None) -> RpsError | None:
            if found and found.run == run and not found.final:
                return None
            return PreconditionFailed(f"run {run} no longer needs to be resumed")

        pace = Pace(state.rate, state.phase == "paused", state.skip_to)
        self.writers.play(name, run, self.store.guides[run], pace, is_still_unfinished)

    def _log_listed(self) -> None:
        """Say how many guides are listed, unless the last connection listed the same ones."""
        runs = {record.run for records in self.listed.values() for record in records}
        if runs and runs != self._logged_runs:
            log.warning(
                "the broker has no run of %s; play or remove them on the standings page",
                count_of(len(runs), "kept guide"),
            )
        self._logged_runs, self._has_logged = runs, True
