"""Every tournament side by side, ranked by the sum of its two totals."""

from collections.abc import Mapping
from typing import Any

from rps_core.rules import INTERPRETATIONS
from rps_live.tournament_view import TournamentView


def entries(standings: Mapping[str, TournamentView]) -> list[dict[str, Any]]:
    """The finished ones, best first and equals sharing a rank; then the live, then the rest."""
    found = [entry(name, standing) for name, standing in standings.items() if standing.state]
    found.sort(key=lambda each: (-result_sum(each), not each["live"], each["name"]))
    ranks: dict[int, int] = {}
    for place, each in enumerate(found, 1):
        each["rank"] = ranks.setdefault(result_sum(each), place) if each["result"] else None
    return found


def entry(name: str, standing: TournamentView) -> dict[str, Any]:
    state, result = standing.state, standing.result
    assert state is not None
    totals = {each: standing.totals(each) for each in INTERPRETATIONS}
    return {
        "name": name,
        "phase": standing.phase,
        "live": standing.live,
        "rounds": state.rounds,
        "scored": standing.progress,
        **{f"{each}_total": score and score.total for each, score in totals.items()},
        "seconds": result.delivery.seconds if result else state.elapsed,
        "result": result and result.model_dump(),
    }


def result_sum(each: dict[str, Any]) -> int:
    return each["move_total"] + each["outcome_total"] if each["result"] else 0
