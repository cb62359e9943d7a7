"""The JSON that the scoreboard draws: one tournament's board, or the standings."""

import time
from typing import Any

from rps_core.protocol.messages import Result
from rps_core.protocol.rules import INTERPRETATIONS
from rps_live.viewing.leaderboard import Leaderboard, unranked_entry
from rps_live.viewing.run_view import RECENT
from rps_live.viewing.status_line import clock, player, status_line
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer
from rps_web import race
from rps_web.cached_log import CachedLog, Scoresheet

SHOWN = 200  # tournaments in the standings and the menu, besides those in the race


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
    shown = cached.reached(view)
    is_level = shown >= min(view.progress, logged_rounds(view))
    log = "level" if is_level else "missing" if cached.missing else "reading"
    totals = {each: (own := view.totals(each)) and own.model_dump() for each in INTERPRETATIONS}
    entry = unranked_entry(name, view) | details(view)
    return entry | _rounds(name, cached.sheet, shown, log) | totals | {"facts": status_line(view)}


def last_result_board(name: str, result: Result, sheet: Scoresheet | None) -> dict[str, Any]:
    """The board of a run that a later one has replaced. The broker no longer has its state."""
    sheet = sheet or Scoresheet(result.run, result.rounds, b"")
    rounds = _rounds(name, sheet, len(sheet.codes), "level" if sheet.codes else "not kept")
    facts = [f"Round {result.rounds:,} of {result.rounds:,}"]
    entry = {"name": name, "phase": "finished", "scored": result.rounds, "facts": facts}
    return result.model_dump() | entry | rounds | {"result": result.model_dump()}


def _rounds(name: str, sheet: Scoresheet, shown: int, log: str) -> dict[str, Any]:
    # Until the reader has caught up, the rounds that it has reached are not the last ones.
    last = [] if log == "reading" else sheet.rows(max(1, shown - RECENT + 1), shown)
    return {
        "run": sheet.run,
        "player": player(name),
        "last": [row._asdict() for row in reversed(last)],
        "leads": sheet.leads(shown),
        "log": log,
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


def standings(leaderboard: Leaderboard, viewer: Viewer, racing: set[str]) -> dict[str, Any]:
    """The racers in their order, and then the best of the rest."""
    number, racers = race.rank(viewer, racing, time.monotonic())
    rows = [
        _row(leaderboard, name, view) | {"racing": name in racers} | racers.get(name, {})
        for name in dict.fromkeys([*racers, *leaderboard.names[:SHOWN]])
        # The leaderboard may be a moment old, so a name in it may have been removed since.
        if (view := viewer.tournaments.get(name)) and view.state
    ]
    return {"standings": rows, "race_round": number}


def _row(leaderboard: Leaderboard, name: str, view: TournamentView) -> dict[str, Any]:
    entry, last = leaderboard.entry(name, view), view.last_result
    del entry["result"], entry["last_result"]  # the scoreboard needs only their totals
    totals = last and {f"{each}_total": getattr(last, each).total for each in INTERPRETATIONS}
    return entry | {
        "run": view.state and view.state.run,
        "loops": view.loops,
        "leader": False,
        "last": last and totals and totals | {"rounds": last.rounds},
        "played": clock(last.delivery.seconds if last else entry["seconds"]),
    }
