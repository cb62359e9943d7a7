"""The race: the live tournaments and those that finished beside them, ranked after the same round.

Runs drift apart, so their latest scores cannot be compared. The totals come from each run's log
instead, at the round that the slowest has reached. docs/scoreboard.md gives the rules.
"""

import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer
from rps_web.cached_log import CachedLog

WAITS_FOR = 10.0  # seconds of the others' play for which the race waits for a run that stands still
MAX_FINISHED = 50  # finished runs that stay in the race


class Racer(NamedTuple):
    view: TournamentView
    log: CachedLog

    @property
    def reached(self) -> int:
        return min(self.view.progress, len(self.log.codes))

    def is_awaited(self, others_moved_at: float) -> bool:
        """Whether the race must not go past the round that this run has reached."""
        view, log = self
        if self.reached == log.state.rounds or log.cursor.fetcher.exhausted:
            return False
        is_moving = view.phase in ("playing", "finished") and not view.away
        return is_moving or view.moved_at >= others_moved_at - WAITS_FOR


def rank(viewer: Viewer, now: float) -> tuple[int, dict[str, dict[str, Any]]]:
    """The race's round, and each racer's standing: best first, and empty if it is not that far."""
    racers = {
        name: Racer(viewer.track(name, now), viewer.read(name, CachedLog))
        for name in sorted(_racing(viewer.tournaments))
    }
    number = _round([each for each in racers.values() if not each.view.loops] or [*racers.values()])
    totals = {
        name: each.log.sheet.totals_after(last)
        for name, each in racers.items()
        if each.reached >= (last := min(number, each.log.state.rounds))
    }
    sums = {name: each.move.total + each.outcome.total for name, each in totals.items()}
    best_first = sorted(sums.values(), reverse=True)
    ranked = {
        name: {
            "place": 1 + best_first.index(sums[name]),
            "leader": sums[name] == best_first[0] > best_first[-1],
            "gap": sums[name] - best_first[0],
            "running_sum": sums[name],
            "move_total": totals[name].move.total,
            "outcome_total": totals[name].outcome.total,
        }
        for name in sorted(sums, key=sums.__getitem__, reverse=True)
    }
    return number, ranked | {name: {} for name in racers if name not in ranked}


def _round(racers: list[Racer]) -> int:
    moved_at = max((each.view.moved_at for each in racers), default=0)
    awaited = [each.reached for each in racers if each.is_awaited(moved_at)]
    return min(awaited) if awaited else max((each.reached for each in racers), default=0)


def _racing(tournaments: Mapping[str, TournamentView]) -> dict[str, TournamentView]:
    """The live tournaments, and each finished one that played while another racer did."""
    racing = {name: view for name, view in tournaments.items() if view.live}
    finished = [name for name, view in tournaments.items() if view.result and not view.live]
    for name in heapq.nlargest(MAX_FINISHED, finished, lambda name: tournaments[name].moved_at):
        if any(_overlaps(tournaments[name], rival) for rival in racing.values() if not rival.loops):
            racing[name] = tournaments[name]
    return racing


def _overlaps(finished: TournamentView, rival: TournamentView) -> bool:
    rival_last_active_at = max(rival.began_at, rival.moved_at)
    return rival.began_at <= finished.moved_at and finished.began_at <= rival_last_active_at
