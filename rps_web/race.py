"""Ranks a race: the runs that a page names, compared after the same round.

Runs drift apart, so their totals come from their logs, at the round of the slowest. The page
decides who is a member (static/race.js), and docs/scoreboard.md gives the rules.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from rps_core.errors import BadInput
from rps_core.protocol.topics import NAME
from rps_core.text import printable
from rps_live.viewing.leaderboard import result_sum
from rps_live.viewing.tournament_view import TournamentView
from rps_live.viewing.viewer import Viewer
from rps_web.cached_log import CachedLog

WAITS_FOR = 10.0  # if one run stands still, the race waits while the others play this many seconds
MAX_MEMBERS = 60  # so that the list fits in an address of 8 kB; race.js has the same limit
MEMBER = re.compile(rf"(?P<name>{NAME.pattern})\.(?P<run>{NAME.pattern})")


class Racer(NamedTuple):
    """A member of the race whose run is still its name's current one."""

    view: TournamentView
    log: CachedLog

    @property
    def reached(self) -> int:
        return self.log.reached(self.view)


def parse_members(text: str) -> dict[str, str]:
    """Return each member's run by its name, from a list such as `ann.1f3a,bob.77c0`."""
    members: dict[str, str] = {}
    for item in text.split(",") if text else []:
        if not (match := MEMBER.fullmatch(item)):
            raise BadInput(f"bad member of a race '{printable(item)}': expected NAME.RUN")
        if match["name"] in members:
            raise BadInput(f"the race names '{match['name']}' twice")
        members[match["name"]] = match["run"]
    if len(members) > MAX_MEMBERS:
        raise BadInput(f"a race has at most {MAX_MEMBERS} members")
    return members


def rank(
    viewer: Viewer, members: Mapping[str, str], now: float, resuming: Collection[str] = ()
) -> tuple[int, dict[str, dict[str, Any]]]:
    """Return the race's round, and each member's standing by its name, best first.

    A standing is empty if the run has not reached that round, and has an `absence` if the run is
    not its name's current one.
    """
    views = {name: viewer.track(name, now) for name in sorted(members)}
    racers = {
        name: Racer(view, viewer.read(name, CachedLog))
        for name, view in views.items()
        if view.state and view.state.run == members[name]
    }
    number = _round(racers, resuming)
    totals = {
        name: racer.log.sheet.totals_after(last)
        for name, racer in racers.items()
        if 0 < (last := min(number, racer.log.state.rounds)) <= racer.reached
    }
    sums = {name: each.move.total + each.outcome.total for name, each in totals.items()}
    standings: dict[str, dict[str, Any]] = {
        name: {"move_total": totals[name].move.total, "outcome_total": totals[name].outcome.total}
        for name in sorted(sums, key=lambda name: -sums[name])
    }
    # Places are given only if no member is absent, and none has finished but lost its log. Such a
    # member cannot be compared, and may be the true winner.
    if all(name in sums or (name in racers and not views[name].result) for name in members):
        for name, standing in standings.items():
            standing |= _place(sums[name], sums.values())
    standings |= {name: {} for name in racers if name not in standings}
    absent = [name for name in views if name not in racers]
    return number, standings | {name: _absence(viewer, name, members[name]) for name in absent}


def _round(racers: Mapping[str, Racer], resuming: Collection[str]) -> int:
    """Return the round at which the racers are compared: that of the slowest one it waits for.

    The race waits for a racer that has rounds left, and that is playing or has played lately. If
    it waits for none, the round is the furthest that any racer has reached.
    """
    lately = max((view.moved_at for view, _ in racers.values()), default=0) - WAITS_FOR

    def is_awaited(name: str, racer: Racer) -> bool:
        view, log = racer
        if racer.reached >= log.state.rounds or log.cursor.fetcher.exhausted:
            return False
        if view.phase in ("stopped", "failed", "interrupted"):
            return name in resuming
        return (view.phase in ("playing", "finished") and not view.away) or view.moved_at >= lately

    awaited = [racer.reached for name, racer in racers.items() if is_awaited(name, racer)]
    return min(awaited, default=max((racer.reached for racer in racers.values()), default=0))


def _place(own: int, sums: Collection[int]) -> dict[str, Any]:
    """Return a racer's place and its gap to the best sum. If all are level, none is the leader."""
    return {
        "place": 1 + sum(each > own for each in sums),
        "leader": own == max(sums) > min(sums),
        "gap": own - max(sums),
    }


def _absence(viewer: Viewer, name: str, run: str) -> dict[str, Any]:
    """Return why a member's run is absent, and its final sum if the name still has that result."""
    view = viewer.tournaments[name]
    why = "played again" if view.state else "gone" if viewer.knows(name) else "unknown"
    last = view.last_result
    return {"absence": why, "final_sum": result_sum(last) if last and last.run == run else None}
