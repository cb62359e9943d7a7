"""The JSON that the scoreboard draws: one tournament's board, or the standings."""

from collections.abc import Mapping
from typing import Any

from rps_core.messages import Result
from rps_core.rules import INTERPRETATIONS
from rps_live.leaderboard import Leaderboard, points_per_round, result_sum, unranked_entry
from rps_live.run_view import RECENT
from rps_live.status_line import clock, player, status_line
from rps_live.tournament_view import TournamentView
from rps_web.cached_log import CachedLog

SHOWN = 200  # tournaments in the standings and the menu, besides the live ones


def details(view: TournamentView) -> dict[str, Any]:
    """What the board and `GET /api/tournaments/NAME` add to a tournament's entry."""
    assert view.state is not None
    scores = {each: view.score(each) for each in INTERPRETATIONS}
    return {
        "state": view.state.model_dump(),
        "scores": {each: score and score.model_dump() for each, score in scores.items()},
        "previous": view.previous and view.previous.model_dump(),
    }


def board(name: str, view: TournamentView, cached: CachedLog) -> dict[str, Any]:
    shown = min(view.progress, len(cached.codes))
    # Until the reader has caught up, the rounds that it has reached are not the last ones.
    caught_up = cached.missing or shown >= min(view.progress, logged_rounds(view))
    last = cached.rows(max(1, shown - RECENT + 1), shown) if caught_up else []
    return {
        **unranked_entry(name, view),
        **details(view),
        "player": player(name),
        "facts": status_line(view),
        "last": [row._asdict() for row in reversed(last)],
        "leads": cached.leads(shown),
        "log": "missing" if cached.missing else "level" if caught_up else "reading",
    }


def logged_rounds(view: TournamentView) -> int:
    """How many rounds a reader of the log should have by now.

    Scores run ahead of the log, which is written with each heartbeat. If the producer dies, the
    rounds since its last heartbeat are never logged.
    """
    if view.result:
        return view.result.rounds
    assert view.state is not None
    return view.beats[0].scored if view.live else view.state.sent


def shown_names(leaderboard: Leaderboard) -> set[str]:
    return leaderboard.live.union(leaderboard.names[:SHOWN])


def standings(
    leaderboard: Leaderboard, tournaments: Mapping[str, TournamentView]
) -> list[dict[str, Any]]:
    """The live tournaments by their running sum, and then the best of the rest."""
    names = shown_names(leaderboard)
    # The leaderboard may be a moment old, so a name in it may have been removed since.
    views = {name: tournaments.get(name) for name in leaderboard.names if name in names}
    rows = [_row(leaderboard, name, view) for name, view in views.items() if view and view.state]
    live = sorted((row for row in rows if row["live"]), key=lambda row: -row["running_sum"])
    for row in live:
        row["leader"] = row["running_sum"] == live[0]["running_sum"] > 0
    return live + [row for row in rows if not row["live"]]


def _row(leaderboard: Leaderboard, name: str, view: TournamentView) -> dict[str, Any]:
    entry, state = leaderboard.entry(name, view), view.state
    assert state is not None
    return entry | {
        "result": None,  # the scoreboard needs only the totals, which are in `last`
        "last_result": None,
        "last": view.last_result and _summary(view.last_result),
        "played": clock(entry["seconds"]),
        "running_sum": (entry["move_total"] or 0) + (entry["outcome_total"] or 0),
        "leader": False,
        "control": {"producer": state.producer, "run": state.run, "sent_at": state.sent_at},
    }


def _summary(result: Result) -> dict[str, Any]:
    return {
        "rounds": result.rounds,
        "move_total": result.move.total,
        "outcome_total": result.outcome.total,
        "sum": result_sum(result),
        "points_per_round": round(points_per_round(result), 2),
        "played": clock(result.delivery.seconds),
    }
