"""The rounds of a name's last finished run, from its kept guide, once a new run has its log."""

import functools

from rps_live.tournament_view import TournamentView
from rps_web.cached_log import Scoresheet
from rps_web.guide_store import GuideStore
from rps_web.records import GuideId

CACHED = 16  # scoresheets


class LastResults:
    def __init__(self, store: GuideStore) -> None:
        self._store, self._load = store, functools.lru_cache(CACHED)(self._read)

    def guide_of(self, name: str, view: TournamentView) -> GuideId | None:
        """The kept guide of the name's last result, if the current run has no result itself."""
        guides = {run: guide for guide, run in self._store.finished_runs(name).items()}
        return guides.get(view.previous.run) if view.previous and not view.result else None

    def find(self, name: str, view: TournamentView) -> Scoresheet | None:
        guide_id, result = self.guide_of(name, view), view.previous
        return self._load(name, result.run, guide_id) if guide_id and result else None

    def _read(self, name: str, run: str, guide_id: GuideId) -> Scoresheet | None:
        guide = self._store.load(name, guide_id)
        return Scoresheet(run, len(guide), guide.codes) if guide else None
