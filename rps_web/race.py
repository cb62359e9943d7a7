"""The race: the runs that play side by side, ranked after the same round.

Its members follow from retained messages, so a restart keeps them. Runs drift apart, so their
totals come from their logs, at the round of the slowest. docs/scoreboard.md gives the rules.
"""

import heapq
import math
from collections.abc import Collection, Mapping
from typing import Any

from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer
from rps_web.cached_log import CachedLog

WAITS_FOR = 10.0  # seconds of the others' play for which the race waits for a run that stands still
MAX_FINISHED = 50  # finished runs that stay in the race


def members(tournaments: Mapping[str, TournamentView], resuming: Collection[str] = ()) -> set[str]:
    """The runs that may be playing, and the latest heat: the runs whose playing times overlap."""
    unfinished = {
        name: view.state.started_at
        for name, view in tournaments.items()
        if view.state and (view.live or name in resuming or view.phase == "unknown")
    }
    times = [
        (_played_until(view, began_at), began_at, name)
        for name, view in tournaments.items()
        if (name in unfinished or view.result) and not view.loops
        if view.state and (began_at := view.state.first_round_at)
    ]
    heat: dict[str, float] = {}  # when each member began
    for until, began_at, name in heapq.nlargest(len(unfinished) + MAX_FINISHED, times):
        if not heat or until >= min(heat.values()):
            heat[name] = began_at
    # A heat that is over stays until the next guide is added, so that its final round is seen.
    stays = len(heat) > 1 and max(times)[0] > max(unfinished.values(), default=0)
    return {*unfinished, *heat} if stays or unfinished.keys() & heat else {*unfinished}


def _played_until(view: TournamentView, began_at: float) -> float:
    """A paused run counts only its time of play, or a forgotten one would join all later heats."""
    assert view.state is not None
    if view.result and view.result.finished_at:
        return view.result.finished_at
    return math.inf if view.live and view.phase != "paused" else began_at + view.state.elapsed


def rank(
    viewer: Viewer, names: Collection[str], now: float
) -> tuple[int, dict[str, dict[str, Any]]]:
    """The race's round, and each racer's standing: best first, and empty if it is not that far."""
    racers = {name: (viewer.track(name, now), viewer.read(name, CachedLog)) for name in names}
    number = _round([each for each in racers.values() if not each[0].loops] or [*racers.values()])
    totals = {
        name: log.sheet.totals_after(last)
        for name, (view, log) in racers.items()
        if 0 < (last := min(number, log.state.rounds)) <= log.reached(view)
    }
    sums = {name: each.move.total + each.outcome.total for name, each in totals.items()}
    best_first = sorted(sums.values(), reverse=True)
    ranked = {
        name: {
            "place": 1 + best_first.index(sums[name]),
            "leader": sums[name] == best_first[0] > best_first[-1],
            "gap": sums[name] - best_first[0],
            "move_total": totals[name].move.total,
            "outcome_total": totals[name].outcome.total,
        }
        for name in sorted(sums, key=lambda name: (-sums[name], name))
    }
    return number, ranked | {name: {} for name in sorted(racers) if name not in ranked}


def _round(racers: list[tuple[TournamentView, CachedLog]]) -> int:
    """The round of the slowest racer that can go on, and that moves or has moved lately."""
    lately = max((view.moved_at for view, _ in racers), default=0) - WAITS_FOR
    awaited = [
        log.reached(view)
        for view, log in racers
        if log.reached(view) < log.state.rounds and not log.cursor.fetcher.exhausted
        if (view.phase in ("playing", "finished") and not view.away) or view.moved_at >= lately
    ]
    return min(awaited, default=max((log.reached(view) for view, log in racers), default=0))
