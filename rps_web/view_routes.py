"""The routes that serve the scoreboard: its HTML, and the view that it polls for."""

import asyncio
import json
import math
import time
from typing import Any

from aiohttp import web

from rps_core.errors import BadInput
from rps_live.viewing.status_line import notice
from rps_live.viewing.tournament_view import TournamentView
from rps_web import race, views
from rps_web.access import Access
from rps_web.cached_log import CachedLog
from rps_web.options import WebOptions
from rps_web.records import guide_id
from rps_web.server import STATIC
from rps_web.tournaments import Tournaments, wants_last_result

FRAME = 0.1  # seconds for which one view serves everyone who asks for it
LINGER = 0.5  # seconds at shutdown, for open scoreboards to get their last view
MAX_OPEN = 1000  # tournaments whose log is in memory at once; a poll for one more gets 429


class ViewRoutes:
    def __init__(self, tournaments: Tournaments, access: Access, options: WebOptions) -> None:
        self.routes = [web.get("/", self._html), web.get("/view", self._view)]
        self._tournaments, self._viewer, self._access = tournaments, tournaments.viewer, access
        self._store, self._options = tournaments.store, options
        self._frames: dict[tuple[str | None, bool, bool], str] = {}
        self._framed_at = -math.inf

    def refresh(self) -> None:
        """Drop the cached views, so that the next poll shows a change that was just confirmed."""
        self._frames.clear()

    async def close(self) -> None:
        if time.monotonic() - self._framed_at < 2 * LINGER:
            await asyncio.sleep(LINGER)

    async def _html(self, request: web.Request) -> web.Response:
        """A bad name gets the scoreboard too, which shows the cause and a way back."""
        try:
            self._named(request)
            status = 200
        except BadInput:
            status = 400
        except web.HTTPNotFound:
            status = 404
        html = (STATIC / "index.html").read_bytes()
        return web.Response(body=html, status=status, content_type="text/html")

    async def _view(self, request: web.Request) -> web.Response:
        """The scoreboard polls this. A stream would need a proxy's help, and would use up one of
        the six connections that a browser shares among all its tabs."""
        is_standings = "standings" in request.query
        name = None if is_standings else self._named(request)
        if time.monotonic() - self._framed_at >= FRAME:
            self._frames, self._framed_at = {}, time.monotonic()
        key = name, is_standings, wants_last_result(request)
        if key not in self._frames:
            self._frames[key] = json.dumps(self._build(*key), separators=(",", ":"))
        return web.json_response(text=self._frames[key])

    def _named(self, request: web.Request) -> str | None:
        is_named = request.query.get("name") or self._tournaments.only
        return self._tournaments.name_in(request) if is_named else None

    def _build(self, name: str | None, is_standings: bool, last_result: bool) -> dict[str, Any]:
        viewer, leaderboard = self._viewer, self._tournaments.leaderboard()
        resuming = viewer.resuming
        racing = set() if name else race.members(viewer.tournaments, resuming)
        if not (name or is_standings or len(racing) > 1):  # `/` shows a race as the standings
            name = next(iter(racing), leaderboard.newest)
        view = self._tournaments.track(name) if name else TournamentView()
        own_name = [name] if name and view.state else []
        listed = leaderboard.live.union(leaderboard.names[: views.SHOWN], own_name)
        board = self._board(name, view, last_result) if name and view.state else None
        is_about_run = board and "state" in board and name not in resuming
        problem = viewer.broker_problem or self._store.saver.problem
        not_kept = self._options.not_kept_notice
        return {
            "name": name,
            "only": self._tournaments.only,
            "controls": not self._access.notice,
            "uploads": self._options.uploads,
            "controls_notice": self._access.notice,
            "storage_notice": f"Saving is failing: {problem}" if problem else not_kept,
            "storage_failing": bool(problem),
            "limit_notice": viewer.gaps and f"No ranks: {viewer.gaps}.",
            "known": viewer.knows(name or ""),
            "notice": notice(view if is_about_run else TournamentView(), viewer.connection),
            "total": len(leaderboard.names),
            "tournaments": sorted(listed),
            "live": sorted(leaderboard.live),
            "mixed_lengths": leaderboard.mixed_lengths,
            "resuming": resuming,
            "board": board,
            **({"standings": None} if name else views.standings(leaderboard, viewer, racing)),
        }

    def _board(self, name: str, view: TournamentView, last_result: bool) -> dict[str, Any]:
        assert view.state is not None
        if name not in self._viewer.log_readers and len(self._viewer.log_readers) >= MAX_OPEN:
            raise web.HTTPTooManyRequests(text=f"{MAX_OPEN:,} tournaments are open: try again")
        if last_result and view.previous and not view.result:
            sheet = self._tournaments.last_sheet(name, view)
            return views.last_result_board(name, view.previous, sheet)
        current, cached = guide_id(view.state), self._viewer.read(name, CachedLog)
        whole_in_log = views.logged_rounds(view) == current.rounds and not cached.missing
        can_replay = whole_in_log or bool(self._store.find_guide(name, current))
        return views.board(name, view, cached) | {"can_replay": can_replay}
