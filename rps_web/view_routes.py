"""Serves the scoreboard's HTML, and the JSON view that the page polls for.

A view is everything on one screen: either one tournament's board, or the standings with the race.
Only the page reads it, so its fields are not a public API.
"""

import asyncio
import json
import math
import time
from collections.abc import Iterable
from itertools import islice
from typing import Any, Literal, NamedTuple

from aiohttp import web

from rps_core.errors import BadInput
from rps_core.protocol.messages import Result
from rps_core.protocol.rules import INTERPRETATIONS
from rps_live.viewing.leaderboard import Leaderboard, unranked_entry
from rps_live.viewing.run_view import RECENT
from rps_live.viewing.status_line import clock, notice, own_roles_notice, player, status_line
from rps_live.viewing.tournament_view import TournamentView
from rps_web import race
from rps_web.activity import Activity
from rps_web.cached_log import CachedLog, Scoresheet, logged_rounds
from rps_web.listed import listed_guides
from rps_web.options import WebOptions
from rps_web.records import guide_id
from rps_web.server import STATIC
from rps_web.tournaments import Tournaments, wants_last_result

FRAME = 0.1  # seconds for which a view is cached, and sent to everyone who asks for the same
LINGER = 0.5  # seconds at shutdown, for open scoreboards to get their last view
MAX_OPEN = 1000  # tournaments whose log is in memory at once; a poll for one more gets 429
SHOWN = 200  # rows in a view's lists; live tournaments and the race's members are added to them
NO_GUIDE = "This server does not have the guide. To play it again, upload it or run `rps produce`."

LogStatus = Literal[
    "level",  # the server has every round that it should have by now
    "reading",  # it is still catching up
    "missing",  # the broker lacks some of the run's log
    "not kept",  # this is an earlier result, and the server does not have its guide
]


class Wanted(NamedTuple):
    """What a poll asks for. With neither a name nor the standings, the server chooses."""

    name: str | None
    is_standings: bool
    last_result: bool
    members: tuple[tuple[str, str], ...]  # of the race, as name and run


class ViewRoutes:
    def __init__(self, tournaments: Tournaments, options: WebOptions) -> None:
        self.routes = [web.get("/", self._html), web.get("/view", self._view)]
        self._tournaments, self._viewer = tournaments, tournaments.viewer
        self._store, self._options = tournaments.store, options
        self._activity = Activity(self._viewer, self._store)
        self._frames: dict[Wanted, str] = {}
        self._framed_at = -math.inf

    def refresh(self) -> None:
        """Drop the cached views, so that the next poll shows a change that was just confirmed."""
        self._frames.clear()

    async def close(self) -> None:
        """Wait a moment if a page is polling, so that it can show how the runs have ended."""
        if time.monotonic() - self._framed_at < 2 * LINGER:
            await asyncio.sleep(LINGER)

    async def _html(self, request: web.Request) -> web.Response:
        """Return the page. A bad address gets it too, since it shows the cause and a way back."""
        try:
            self._wanted(request)
            status = 200
        except BadInput:
            status = 400
        except web.HTTPNotFound:
            status = 404
        html = (STATIC / "index.html").read_bytes()
        return web.Response(body=html, status=status, content_type="text/html")

    async def _view(self, request: web.Request) -> web.Response:
        """Return the view that a poll asks for.

        The page polls, because a stream would need a proxy's help. It would also use up one of the
        six connections that a browser shares among all its tabs.
        """
        wanted = self._wanted(request)
        if time.monotonic() - self._framed_at >= FRAME:
            self._frames, self._framed_at = {}, time.monotonic()
        if wanted not in self._frames:
            self._frames[wanted] = json.dumps(self._build(wanted), separators=(",", ":"))
        return web.json_response(text=self._frames[wanted])

    def _wanted(self, request: web.Request) -> Wanted:
        members = race.parse_members(request.query.get("race", ""))
        is_standings, only = "standings" in request.query, self._tournaments.only
        if only and members.keys() - {only}:
            raise web.HTTPNotFound(text=f"this server shows only '{only}'")
        is_named = not is_standings and (request.query.get("name") or only)
        name = self._tournaments.name_in(request) if is_named else None
        return Wanted(name, is_standings, wants_last_result(request), tuple(members.items()))

    def _build(self, wanted: Wanted) -> dict[str, Any]:
        viewer, leaderboard = self._viewer, self._tournaments.leaderboard()
        name, resuming = wanted.name, viewer.resuming
        playing = self._activity.playing(leaderboard)
        played_last = self._activity.played_last(leaderboard, time.monotonic())
        # This is only the first view of `/`. After it, the page asks for what it has chosen.
        if not (name or wanted.is_standings) and (run := next(iter(playing), played_last)):
            name = run["name"]
        view = self._tournaments.track(name) if name else TournamentView()
        own_name = [name] if name and view.state else []
        in_menu = leaderboard.live.union(leaderboard.names[:SHOWN], own_name)
        board = self._board(name, view, wanted.last_result) if name and view.state else None
        # A run's problems are not shown above an earlier result, or while the run is being resumed.
        is_about_run = board and "state" in board and name not in resuming
        problem = self._tournaments.link.saving_problem or self._store.saver.problem
        not_kept = self._options.not_kept_notice
        return {
            "name": name,
            "only": self._tournaments.only,
            "controls": not self._options.controls_notice,
            "uploads": self._options.uploads,
            "controls_notice": self._options.controls_notice,
            "storage_notice": f"Saving is failing: {problem}" if problem else not_kept,
            "storage_failing": bool(problem),
            "listed": list(islice(listed_guides(viewer, name), SHOWN)),
            "listed_total": sum(map(len, viewer.listed.values())),
            "limit_notice": viewer.gaps and f"No ranks: {viewer.gaps}.",
            "known": viewer.knows(name or ""),
            "notice": notice(view if is_about_run else TournamentView(), viewer.connection),
            "total": len(leaderboard.names),
            "tournaments": sorted(in_menu),
            "live": sorted(leaderboard.live),
            "mixed_lengths": leaderboard.mixed_lengths,
            "resuming": resuming,
            "playing": playing,
            "played_last": played_last,
            "board": board,
            "race": None if name else self._race(leaderboard, dict(wanted.members)),
            "standings": None if name else self._standings(leaderboard, dict(wanted.members)),
        }

    def _race(self, leaderboard: Leaderboard, members: dict[str, str]) -> dict[str, Any]:
        """Return the race's round, and a row for each member with the totals after that round."""
        viewer = self._viewer
        self._check_room(members)
        number, standings = race.rank(viewer, members, time.monotonic(), viewer.resuming)
        rows = []
        for name, standing in standings.items():
            own = {} if "absence" in standing else _row(leaderboard, name, viewer.tournaments[name])
            rows.append(own | {"name": name, "move_total": None, "outcome_total": None} | standing)
        return {"round": number, "members": rows}

    def _standings(self, leaderboard: Leaderboard, racers: Iterable[str]) -> list[dict[str, Any]]:
        """Return rows for the best tournaments, and any other that is live or in the race."""
        names = [*leaderboard.names[:SHOWN], *sorted(leaderboard.live), *self._viewer.resuming]
        return [
            _row(leaderboard, name, view)
            for name in dict.fromkeys([*names, *racers])
            # The leaderboard may be a moment old, so a name in it may have been removed since.
            if (view := self._viewer.tournaments.get(name)) and view.state
        ]

    def _check_room(self, names: Iterable[str]) -> None:
        """Raise 429 if there is no room in memory for the logs of these tournaments."""
        open_logs = self._viewer.log_readers
        if len(open_logs) >= MAX_OPEN and any(name not in open_logs for name in names):
            raise web.HTTPTooManyRequests(text=f"{MAX_OPEN:,} tournaments are open: try again")

    def _board(self, name: str, view: TournamentView, last_result: bool) -> dict[str, Any]:
        """Return the board of the name's current run or, if that is asked for, its last result."""
        assert view.state is not None
        self._check_room([name])
        if last_result and view.previous and not view.result:
            sheet = self._tournaments.last_sheet(name, view)
            return _last_result_board(name, view.previous, sheet)
        current, cached = guide_id(view.state), self._viewer.read(name, CachedLog)
        whole_in_log = logged_rounds(view) == current.rounds and not cached.missing
        has_guide = whole_in_log or bool(self._store.find_guide(name, current))
        hint = "" if has_guide else NO_GUIDE
        if view.state.without:
            hint = f"No Play again: {own_roles_notice(view.state)}."
        return current_board(name, view, cached) | {"can_replay": not hint, "replay_hint": hint}


def details(view: TournamentView) -> dict[str, Any]:
    """Return the fields that the board and `GET /api/tournaments/NAME` add to an entry."""
    assert view.state is not None
    scores = {each: view.score(each) for each in INTERPRETATIONS}
    return {
        "state": view.state.model_dump(),
        "scores": {each: score and score.model_dump() for each, score in scores.items()},
        "previous": view.previous and view.previous.model_dump(),
    }


def current_board(name: str, view: TournamentView, cached: CachedLog) -> dict[str, Any]:
    """Return the current run's board: its entry, totals, last rounds and chart."""
    shown = cached.reached(view)
    is_level = shown >= min(view.progress, logged_rounds(view))
    log: LogStatus = "level" if is_level else "missing" if cached.missing else "reading"
    totals = {each: (own := view.totals(each)) and own.model_dump() for each in INTERPRETATIONS}
    entry = unranked_entry(name, view) | details(view)
    return entry | _rounds(name, cached.sheet, shown, log) | totals | {"facts": status_line(view)}


def _last_result_board(name: str, result: Result, sheet: Scoresheet | None) -> dict[str, Any]:
    """Return the board of a run that a later one has replaced, and whose state is thus gone."""
    sheet = sheet or Scoresheet(result.run, result.rounds, b"")
    rounds = _rounds(name, sheet, len(sheet.codes), "level" if sheet.codes else "not kept")
    facts = [f"Round {result.rounds:,} of {result.rounds:,}"]
    entry = {"name": name, "phase": "finished", "scored": result.rounds, "facts": facts}
    return result.model_dump() | entry | rounds | {"result": result.model_dump()}


def _rounds(name: str, sheet: Scoresheet, shown: int, log: LogStatus) -> dict[str, Any]:
    """Return the parts of a board that come from the rounds, up to round `shown`."""
    # Until the reader has caught up, the rounds that it has reached are not the last ones.
    last = [] if log == "reading" else sheet.rows(max(1, shown - RECENT + 1), shown)
    return {
        "run": sheet.run,
        "player": player(name),
        "last": [row._asdict() for row in reversed(last)],
        "leads": sheet.leads(shown),
        "log": log,
    }


def _row(leaderboard: Leaderboard, name: str, view: TournamentView) -> dict[str, Any]:
    """Return a tournament's row, for the standings or the race."""
    entry, last = leaderboard.entry(name, view), view.last_result
    del entry["result"], entry["last_result"]  # the scoreboard needs only their totals
    totals = last and {f"{each}_total": getattr(last, each).total for each in INTERPRETATIONS}
    return entry | {
        "run": view.state and view.state.run,
        "loops": view.loops,
        "last": last and totals and totals | {"rounds": last.rounds},
        "played": clock(last.delivery.seconds if last else entry["seconds"]),
    }
