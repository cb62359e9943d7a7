"""Finds the runs that are playing, and the one that played last.

From these, a page makes its race and chooses what `/` shows. The runs of Play all are left out,
because they only bring back results, and they begin many times a second.
"""

import math
from typing import Any

from rps_live.viewing.leaderboard import Leaderboard
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer
from rps_web.records import RecordStore


class Activity:
    """Answers both questions for each poll, from the server's view of the broker."""

    def __init__(self, viewer: Viewer, store: RecordStore) -> None:
        self._viewer, self._store = viewer, store
        self._last_name: str | None = None  # of the run that played last
        self._searched_for: Leaderboard | None = None  # the leaderboard at the time of that search

    def playing(self, leaderboard: Leaderboard) -> list[dict[str, Any]]:
        """Return the runs that are playing, in order of name.

        A loop gives its producer's id as its `run`, so a page does not take each of its runs for a
        new beginning.
        """
        return [
            {"name": name, "run": state.producer if state.loop else state.run, "loop": state.loop}
            for name in sorted(leaderboard.live)
            if (view := self._viewer.tournaments.get(name)) and (state := view.state)
            if _is_playing(view) and not self._store.is_background(name, state.run)
        ]

    def played_last(self, leaderboard: Leaderboard, now: float) -> dict[str, Any] | None:
        """Return the latest of the runs that are not playing, or None while that is uncertain.

        `finished_ago` is in seconds, and None unless this server heard the run play to its end.
        """
        views = self._viewer.tournaments
        if not self._viewer.knows_all():
            return None
        # There may be thousands of names, so they are searched once for each new leaderboard.
        if leaderboard is not self._searched_for:
            idle = (
                name
                for name, view in views.items()
                if view.state and not _is_playing(view)
                if not self._store.is_background(name, view.state.run)
            )
            self._last_name = max(idle, key=lambda name: _recency(views[name]), default=None)
            self._searched_for = leaderboard
        name = self._last_name or ""
        view = views.get(name)
        # Since the search, the name may have been removed, or have got a run from Play all.
        if view is None or view.state is None or self._store.is_background(name, view.state.run):
            return None
        ago = now - _heard_playing_at(view)
        finished_ago = ago if view.result and ago < math.inf else None
        return {"name": name, "run": view.state.run, "finished_ago": finished_ago}


def _is_playing(view: TournamentView) -> bool:
    """Whether rounds are being played. A loop also counts while it rests between two runs."""
    return view.phase == "playing" or (view.loops and view.phase != "paused")


def _heard_playing_at(view: TournamentView) -> float:
    """Return when this server last heard the run score a round, or minus infinity if it never did.

    If no heartbeat was heard, the score was a retained one, which may be of any age.
    """
    return view.moved_at if view.beats else -math.inf


def _recency(view: TournamentView) -> tuple[float, bool, float, float]:
    """Return a sort key that is greatest for the run that played last.

    What this server has heard counts before the times in the state, since producers' clocks differ.
    """
    assert view.state is not None
    return _heard_playing_at(view), view.progress > 0, view.state.sent_at, view.state.started_at
