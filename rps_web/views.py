"""What the page draws: one tournament's board, or the standings."""

from typing import Any

from rps_core.rules import INTERPRETATIONS
from rps_live.leaderboard import entries, entry
from rps_live.status_line import clock, player, status_line
from rps_live.tournament_view import RECENT, TournamentView
from rps_live.viewer import Viewer
from rps_web.history import History


def details(name: str, standing: TournamentView) -> dict[str, Any]:
    assert standing.state is not None
    scores = {each: standing.score(each) for each in INTERPRETATIONS}
    return entry(name, standing) | {
        "state": standing.state.model_dump(),
        "scores": {each: score and score.model_dump() for each, score in scores.items()},
        "previous": standing.previous and standing.previous.model_dump(),
    }


def board(name: str, standing: TournamentView, history: History) -> dict[str, Any]:
    shown = min(standing.progress, len(history.codes))
    # While it reads an old log, the rounds that it has come to are not the last ones.
    is_level = shown == standing.progress or (standing.live and shown >= standing.beats[0].scored)
    last = history.rows(max(1, shown - RECENT + 1), shown) if is_level else []
    return details(name, standing) | {
        "player": player(name),
        "facts": status_line(standing),
        "last": [row._asdict() for row in reversed(last)],
        "leads": history.leads(shown),
        "log": "missing" if history.missing else "level" if is_level else "reading",
    }


def standings(viewer: Viewer) -> list[dict[str, Any]]:
    return [
        each | {"result": None, "played": clock(each["seconds"])}  # the page needs only the totals
        for each in entries(viewer.tournaments)
    ]
