"""Rebuilds a name's last finished run from its kept guide, after a new run has replaced its log."""

import time
from typing import NamedTuple

from aiohttp import web

from rps_core.bounded_dict import BoundedDict
from rps_core.junk import Junk
from rps_core.messages import Result, State
from rps_core.topics import Envelope
from rps_live.tournament_view import TournamentView
from rps_web.cached_log import CachedLog
from rps_web.guide_store import GuideStore
from rps_web.records import GuideId

CACHED = 16  # rebuilt runs; beyond this, the one that was built first is dropped


class FinishedRun(NamedTuple):
    view: TournamentView
    cached: CachedLog
    built_at: float


class LastResults:
    def __init__(self, store: GuideStore) -> None:
        self._store = store
        self._cache = BoundedDict[tuple[str, str], FinishedRun](CACHED, lambda _, run: run.built_at)

    def guide_of(self, name: str, view: TournamentView) -> GuideId | None:
        """The kept guide of the name's last result, if the current run has no result itself."""
        if view.result or not view.last_result:
            return None
        guides = {run: guide for guide, run in self._store.finished_runs(name).items()}
        return guides.get(view.last_result.run)

    def find(self, name: str, view: TournamentView) -> FinishedRun | None:
        guide_id, result = self.guide_of(name, view), view.last_result
        if not (guide_id and result and view.state):
            return None
        if run := self._cache.get((name, result.run)):
            return run
        if not (guide := self._store.load(name, guide_id)):
            return None
        state, finished = _final_state(view.state, result, guide_id), TournamentView()
        finished.apply(Envelope(name, "state", state, stored=True))
        finished.apply(Envelope(name, "result", result, stored=True))
        cached = CachedLog(name, state, Junk())
        cached.codes += guide.codes
        run = FinishedRun(finished, cached, time.monotonic())
        self._cache.keep((name, result.run), run)
        return run


def wants_last_result(request: web.Request) -> bool:
    return request.query.get("result") == "last"


def _final_state(current: State, result: Result, guide: GuideId) -> State:
    """The broker no longer has that run's state, so this stands in for it."""
    return State.model_validate(
        current.model_dump(exclude={"seal"})
        | dict.fromkeys(("rounds", "sent", "scored"), guide.rounds)
        | {"run": result.run, "phase": "finished", "checksum": guide.checksum, "skip_to": 0}
        | {"elapsed": result.delivery.seconds, "loop": False, "waiting_for": (), "reason": None}
    )
