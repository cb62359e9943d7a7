"""The standings: every tournament, ranked by the sum of the two totals of its last result."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any

from rps_core.protocol.messages import Result
from rps_core.protocol.rules import INTERPRETATIONS
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer


class Leaderboard:
    """The order and ranks of the tournaments at one moment. Equal sums share a rank.

    There are two rankings. `rank` compares the current runs that have finished. `last_rank`
    compares each name's last result, so a name keeps its place while it plays again. There are no
    ranks unless the viewer knows every tournament.
    """

    def __init__(self, viewer: Viewer) -> None:
        self._is_ranked = viewer.has_whole_list
        views = {name: view for name, view in viewer.tournaments.items() if view.state}
        # For each name, this holds the current run's result and the last result.
        self._results = {name: (view.result, view.last_result) for name, view in views.items()}
        sums = {name: result_sum(last) for name, (_, last) in self._results.items() if last}
        self._sums = sorted(sums[name] for name, (result, _) in self._results.items() if result)
        self._last_sums = sorted(sums.values())
        self.live = {name for name, view in views.items() if view.live}
        self.names = sorted(
            views, key=lambda name: (-sums.get(name, 0), name not in self.live, name)
        )
        """The names with a result, best first; then the other live ones; then the rest."""
        self.mixed_lengths = len({last.rounds for _, last in self._results.values() if last}) > 1
        """Whether the last results are from guides of different lengths."""

    def is_current(self, name: str, view: TournamentView) -> bool:
        """Whether this ranking was made from the results that the tournament has now."""
        return self._is_ranked and self._results.get(name) == (view.result, view.last_result)

    def entry(self, name: str, view: TournamentView) -> dict[str, Any]:
        """Return a tournament's entry in the standings, with its `rank` and `last_rank`."""
        rank = None
        last_rank = None
        if self._is_ranked and view.result:
            rank = _rank(view.result, self._sums)
        if self._is_ranked and view.last_result:
            last_rank = _rank(view.last_result, self._last_sums)
        return unranked_entry(name, view) | {"rank": rank, "last_rank": last_rank}


def entries(viewer: Viewer) -> Iterator[dict[str, Any]]:
    """Yield the entries in order, for `rps standings --json` and `GET /api/tournaments`."""
    leaderboard = Leaderboard(viewer)
    for name in leaderboard.names:
        # A tournament may be removed while the caller is working on an earlier entry.
        if (view := viewer.tournaments.get(name)) and view.state:
            yield leaderboard.entry(name, view)


def unranked_entry(name: str, view: TournamentView) -> dict[str, Any]:
    """Return a tournament's entry in the standings without ranks. The view must have a state."""
    state = view.state
    result = view.result
    assert state is not None
    totals = {each: view.totals(each) for each in INTERPRETATIONS}
    last_result = view.last_result.model_dump() if view.last_result else None
    return {
        "name": name,
        "phase": view.phase,
        "live": view.live,
        "rounds": state.rounds,
        "scored": view.progress,
        **{f"{each}_total": score.total if score else None for each, score in totals.items()},
        "seconds": result.delivery.seconds if result else state.elapsed,
        "result": last_result if result else None,
        "last_result": last_result,
        "without": list(state.without),
        "reason": state.reason,
    }


def result_sum(result: Result) -> int:
    """Return the sum of both interpretations' totals, by which tournaments are ranked."""
    return result.move.total + result.outcome.total


def points_per_round(result: Result) -> float:
    return result_sum(result) / result.rounds


def _rank(result: Result, sorted_sums: list[int]) -> int:
    """Return 1 plus the number of sums that are higher than this result's."""
    return 1 + len(sorted_sums) - bisect_right(sorted_sums, result_sum(result))
