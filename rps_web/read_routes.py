"""The routes that read tournaments, their rounds and the listed guides, as JSON or CSV."""

import asyncio
import json
import math
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

from rps_live.arguments import parse_round
from rps_live.rows import Table
from rps_live.viewing.leaderboard import entries
from rps_web.bodies import send
from rps_web.cached_log import Scoresheet
from rps_web.decisions import listed
from rps_web.listed import listed_guide, listed_guides
from rps_web.standings_csv import HEADER, standings_line
from rps_web.tournaments import Tournaments, wants_last_result
from rps_web.view_routes import details

ENTRIES_PER_TURN = 200  # entries of a list that are written before other tasks get a turn


class ReadRoutes:
    def __init__(self, tournaments: Tournaments) -> None:
        self.routes = [
            web.get("/api/tournaments", self._list),
            web.get("/api/tournaments/{name}", self._one),
            web.get("/api/tournaments/{name}/rounds.csv", self._csv),
            web.get("/standings.csv", self._standings),
            web.get("/round/{name}/{round}", self._round),
            web.get("/listed", self._all_listed),
            web.get("/listed/{name}", self._listed_under_name),
        ]
        self._tournaments = tournaments

    async def _list(self, request: web.Request) -> web.Response:
        texts = [json.dumps(entry) async for entry in self._entries()]
        return web.json_response(text=f"[{', '.join(texts)}]", headers=self._limit_notice())

    async def _standings(self, request: web.Request) -> web.Response:
        lines = [standings_line(entry) async for entry in self._entries()]
        text = HEADER + "".join(lines)
        return web.Response(text=text, content_type="text/csv", headers=self._limit_notice())

    def _limit_notice(self) -> dict[str, str]:
        """Return the header that says why the list has no ranks, if it may lack tournaments."""
        gaps = self._tournaments.viewer.gaps
        return {"X-Limit-Notice": gaps} if gaps else {}

    async def _entries(self) -> AsyncIterator[dict[str, Any]]:
        """Yield every tournament's entry, in the order of the standings."""
        viewer = self._tournaments.viewer
        await self._tournaments.wait_for_whole_list()
        for number, entry in enumerate(entries(viewer), 1):
            yield entry
            if number % ENTRIES_PER_TURN == 0:
                await asyncio.sleep(0)  # a long list must not delay the producers' heartbeats

    async def _one(self, request: web.Request) -> web.Response:
        name = self._tournaments.name_in(request)
        view = await self._tournaments.open_existing(name)
        leaderboard = self._tournaments.leaderboard()
        if not leaderboard.is_current(name, view):
            leaderboard = self._tournaments.leaderboard(fresh=True)
        return web.json_response(leaderboard.entry(name, view) | details(view))

    async def _csv(self, request: web.Request) -> web.StreamResponse:
        name = self._tournaments.name_in(request)
        sheet = await self._sheet_of(request, name)
        download = f'attachment; filename="{name}.csv"'
        headers = {"Content-Type": "text/csv", "Content-Disposition": download}
        response = web.StreamResponse(headers=headers)
        if request.method == "HEAD":
            return response
        for block in Table(as_json=False).blocks(sheet.run, sheet.rounds, bytes(sheet.codes)):
            if not await send(request, response, block):
                break
            await asyncio.sleep(0)  # a long download must not keep other requests waiting
        return response

    async def _round(self, request: web.Request) -> web.Response:
        name, number = self._tournaments.name_in(request), parse_round(request.match_info["round"])
        sheet = await self._sheet_of(request, name, number)
        if number > len(sheet.codes):
            raise web.HTTPNotFound(text="that round is not in the log")
        return web.json_response(sheet.rows(number, number)[0]._asdict())

    async def _all_listed(self, request: web.Request) -> web.Response:
        """Return every listed guide, for Play all. A view has only the first ones."""
        viewer = self._tournaments.viewer
        await self._tournaments.wait_for_broker(lambda: viewer.connection.up and viewer.is_listed)
        return web.json_response(list(listed_guides(viewer)))

    async def _listed_under_name(self, request: web.Request) -> web.Response:
        """Return the listed guides that an upload with `replace=true` would delete."""
        name = self._tournaments.name_in(request)
        view = await self._tournaments.open(name)
        records = listed(self._tournaments.store.of(name), view)
        return web.json_response([listed_guide(record, view) for record in records])

    async def _sheet_of(
        self, request: web.Request, name: str, last: float = math.inf
    ) -> Scoresheet:
        """Return the rounds, up to `last`, of the run that the request is about.

        That is the current run or, with `?result=last`, the last one that finished.
        """
        view = self._tournaments.track(name)
        if name not in self._tournaments.viewer.log_readers:  # a cached log needs no broker
            view = await self._tournaments.open_existing(name)
        if view.result or not wants_last_result(request):
            return (await self._tournaments.read_log(name, view, last)).sheet
        if sheet := self._tournaments.last_sheet(name, view):
            return sheet
        raise web.HTTPNotFound(text=f"this server has no guide for a finished run of '{name}'")
