"""What is playing, and what played last. From these a page makes its race, and `/` its choice."""

import math
from typing import Any

from rps_live.viewing.leaderboard import Leaderboard
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer
from rps_web.background_runs import BackgroundRuns


class Activity:
    def __init__(self, viewer: Viewer, background: BackgroundRuns) -> None:
        self._viewer, self._background = viewer, background
        self._last_name: str | None = None
        self._searched_for: Leaderboard | None = None

    def playing(self, leaderboard: Leaderboard) -> list[dict[str, Any]]:
        """The runs that are playing, by name. A loop gives its producer in place of its run, so
        that its next run is no news."""
        return [
            {"name": name, "run": state.producer if state.loop else state.run, "loop": state.loop}
            for name in sorted(leaderboard.live)
            if (view := self._viewer.tournaments.get(name)) and (state := view.state)
            if _is_playing(view) and not self._background.includes(name, state.run)
        ]

    def played_last(self, leaderboard: Leaderboard, now: float) -> dict[str, Any] | None:
        """The run that played last, of those that are not playing. None while that is uncertain.

        `finished_ago` is in seconds, and None unless this server heard the run play to its end.
        """
        views = self._viewer.tournaments
        if not self._viewer.knows_all():
            return None
        if leaderboard is not self._searched_for:  # so thousands are not searched for each poll
            idle = (
                name
                for name, view in views.items()
                if view.state and not _is_playing(view)
                if not self._background.includes(name, view.state.run)
            )
            self._last_name = max(idle, key=lambda name: _recency(views[name]), default=None)
            self._searched_for = leaderboard
        view = views.get(name := self._last_name or "")
        if view is None or view.state is None:
            return None
        if self._background.includes(name, view.state.run):  # it began after the search
            return None
        ago = now - _heard_playing_at(view)
        finished_ago = ago if view.result and ago < math.inf else None
        return {"name": name, "run": view.state.run, "finished_ago": finished_ago}


def _is_playing(view: TournamentView) -> bool:
    return view.phase == "playing" or (view.loops and view.phase != "paused")


def _heard_playing_at(view: TournamentView) -> float:
    """When its last score came. Without heartbeats, that was only a retained one."""
    return view.moved_at if view.beats else -math.inf


def _recency(view: TournamentView) -> tuple[float, bool, float, float]:
    """What this server has heard comes first, since the producers' clocks may differ."""
    assert view.state is not None
    return _heard_playing_at(view), view.progress > 0, view.state.sent_at, view.state.started_at
