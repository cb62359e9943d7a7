"""The listed guides, as the standings page gets them."""

from typing import Any

from rps_web.keeper import Keeper


def listed_guides(keeper: Keeper) -> list[dict[str, Any]]:
    """Return each kept guide whose run the broker lacks: by name, and then oldest first.

    `holds` is the run that the name has got since, if it has one.
    """
    return [
        {
            "name": name,
            "run": record.run,
            "rounds": record.guide.rounds,
            "rate": record.rate,
            "uploaded_at": record.created_at or None,
            "holds": view.state.run if view and view.state else None,
        }
        for name, records in sorted(keeper.listed.items())
        for view in [keeper.tournaments.get(name)]
        for record in records
    ]
