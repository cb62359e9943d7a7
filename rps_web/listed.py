"""The listed guides, as the scoreboard gets them: the kept guides whose runs the broker lacks."""

from collections.abc import Iterator
from typing import Any

from rps_live.viewing.tournament_view import TournamentView
from rps_web.keeper import Keeper
from rps_web.records import Record


def listed_guides(keeper: Keeper, only: str | None = None) -> Iterator[dict[str, Any]]:
    """Yield the listed guides of every name, or of `only` one: by name, and then oldest first."""
    for name in [only] if only else sorted(keeper.listed):
        for record in keeper.listed.get(name, []):
            yield listed_guide(record, keeper.tournaments.get(name))


def listed_guide(record: Record, view: TournamentView | None) -> dict[str, Any]:
    """Describe one guide. `holds` is the run that its name has got since, if it has one."""
    return {
        "name": record.name,
        "run": record.run,
        "rounds": record.guide.rounds,
        "rate": record.rate,
        "uploaded_at": record.created_at or None,
        "holds": view.state.run if view and view.state else None,
    }
