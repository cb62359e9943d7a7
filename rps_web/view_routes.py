"""The routes: the page and its data, its controls, and the JSON API."""

import asyncio
import json
import math
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web
from pydantic import ValidationError

from rps_core.errors import BadInput, NoConnection
from rps_core.link import Link
from rps_core.messages import Control
from rps_core.text import parse_round
from rps_core.topics import NAME, Envelope, explain
from rps_live.leaderboard import entries
from rps_live.pending_control import PendingControl
from rps_live.rows import Table
from rps_live.status_line import notice
from rps_live.tournament_view import TournamentView
from rps_live.viewer import Viewer
from rps_web import views
from rps_web.access import why_refused
from rps_web.history import History
from rps_web.server import STATIC

FRAME = 0.1  # seconds for which one view serves everyone who asks
ANSWER = 3.0  # seconds that a request waits for the broker
LOG_TIME = 60.0  # and for a whole log
STALL = 10.0  # a client that takes nothing for this long is dropped
LINGER = 0.5  # seconds at the end, for open pages to get their last view


class ViewRoutes:
    def __init__(self, viewer: Viewer, link: Link, name: str | None, controls: bool) -> None:
        self.routes = [
            web.get("/", self._page),
            web.get("/view", self._view),
            web.get("/events", self._events, allow_head=False),
            web.get("/round/{name}/{round}", self._round),
            web.post("/control", self._control),
            web.get("/api/tournaments", self._tournaments),
            web.get("/api/tournaments/{name}", self._tournament),
            web.get("/api/tournaments/{name}/rounds.csv", self._rounds),
        ]
        self._viewer, self._link, self._name, self._controls = viewer, link, name, controls
        self._frames: dict[str | None, str] = {}
        self._framed_at = -math.inf

    async def close(self) -> None:
        if time.monotonic() - self._framed_at < 2 * LINGER:
            await asyncio.sleep(LINGER)

    def admit(self, request: web.Request, content_type: str) -> None:
        """Refuse a request that would change something, unless it may."""
        if not self._controls:
            raise web.HTTPForbidden(text="controls are off; start the server with --controls")
        if why := why_refused(request, content_type):
            raise web.HTTPForbidden(text=why)

    def name_in(self, request: web.Request) -> str:
        name = request.match_info.get("name") or request.query.get("name") or self._name or ""
        if not NAME.fullmatch(name):
            raise BadInput("a name has 1 to 64 letters, digits, - and _")
        if self._name not in (None, name):
            raise web.HTTPNotFound(text=f"this server shows only '{self._name}'")
        return name

    def look_up(self, name: str) -> TournamentView:
        return self._viewer.look_up(name, time.monotonic())

    async def standing(self, name: str) -> TournamentView:
        """A tournament's standing, once it is certain."""
        await self._await_broker(lambda: self.look_up(name) and self._viewer.knows(name))
        return self.look_up(name)

    async def history(self, name: str) -> History:
        """A tournament's history, once it has every round that was sent so far."""
        history = await self._history(name)
        sent = max(history.state.sent, self.look_up(name).progress)

        def is_hopeless() -> bool:
            return history.missing or self._viewer.log_readers.get(name) is not history

        await self._link.wait_until(lambda: len(history.codes) >= sent or is_hopeless(), LOG_TIME)
        if len(history.codes) < sent:
            raise web.HTTPNotFound(text=str(history.shortfall()))
        return history

    async def _page(self, request: web.Request) -> web.StreamResponse:
        self._shown(request)  # refused here, a bad name does not look like an absent server
        return web.FileResponse(STATIC / "index.html")

    async def _view(self, request: web.Request) -> web.Response:
        """The page asks again and again. A stream would need a proxy's help, and use up one of the
        six connections that a browser allows to all its tabs."""
        name = None if "standings" in request.query else self._shown(request)
        return web.json_response(text=self._frame(name))

    async def _events(self, request: web.Request) -> web.StreamResponse:
        """The same views as server-sent events, for programs that were written against 0.1.0."""
        self._shown(request)
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        while await _send(request, response, f"data: {self._frame(self._shown(request))}\n\n"):
            await asyncio.sleep(FRAME)
        return response

    async def _round(self, request: web.Request) -> web.Response:
        name, number = self.name_in(request), parse_round(request.match_info["round"])
        history = await self._history(name)
        if number > len(history.codes):
            raise web.HTTPNotFound(text="that round is not in the log")
        return web.json_response(history.rows(number, number)[0]._asdict())

    async def _control(self, request: web.Request) -> web.Response:
        """One that names its producer, as the page's do, is answered when it is confirmed."""
        self.admit(request, "application/json")
        try:
            control = Control.model_validate_json(await request.read())
        except ValidationError as error:
            raise BadInput(explain(error)) from None
        name = self.name_in(request)
        if not self._viewer.connection.up:
            raise NoConnection("the broker was away")
        if control.producer is None:
            self._link.send([Envelope(name, "control", control)])
            return web.Response(status=202)
        state, target = self.look_up(name).state, control.value
        if state and control.action == "skip-to" and float(target or 0) > state.rounds:
            raise BadInput(f"the guide ends at round {state.rounds:,}")
        self._viewer.pending_controls.append(
            order := PendingControl(name, control, time.monotonic())
        )
        self._link.wake()
        await self._link.wait_until(lambda: order.done)  # it has a deadline of its own
        if order.error:
            raise order.error
        self._frames.clear()
        return web.Response(text="confirmed")

    async def _tournaments(self, request: web.Request) -> web.Response:
        await self._await_broker(self._viewer.knows_all)
        return web.json_response(entries(self._viewer.tournaments))

    async def _tournament(self, request: web.Request) -> web.Response:
        name = self.name_in(request)
        standing = await self._known(name)
        ranks = {each["name"]: each["rank"] for each in entries(self._viewer.tournaments)}
        return web.json_response(views.details(name, standing) | {"rank": ranks.get(name)})

    async def _rounds(self, request: web.Request) -> web.StreamResponse:
        name = self.name_in(request)
        history = await self.history(name)
        download = f'attachment; filename="{name}.csv"'
        headers = {"Content-Type": "text/csv", "Content-Disposition": download}
        response = web.StreamResponse(headers=headers)
        for block in Table(as_json=False).blocks(history.state.run, bytes(history.codes)):
            if not await _send(request, response, block):
                break
            await asyncio.sleep(0)  # a long download must not keep the others waiting
        return response

    async def _await_broker(self, condition: Callable[[], object]) -> None:
        if not await self._link.wait_until(condition, ANSWER):
            raise NoConnection(self._viewer.connection.reason or "the broker does not answer")

    async def _known(self, name: str) -> TournamentView:
        standing = await self.standing(name)
        if standing.state is None:
            raise web.HTTPNotFound(text=f"there is no tournament named '{name}'")
        return standing

    async def _history(self, name: str) -> History:
        await self._known(name)
        return self._viewer.read(name, History)

    def _shown(self, request: web.Request) -> str | None:
        """The name that was asked for, or else the tournament that began last."""
        if request.query.get("name") or self._name:
            return self.name_in(request)
        standings = self._viewer.tournaments.items()
        began = {name: each.state.started_at for name, each in standings if each.state}
        return max(began, key=began.__getitem__, default=None)

    def _frame(self, name: str | None) -> str:
        if time.monotonic() - self._framed_at >= FRAME:
            self._frames, self._framed_at = {}, time.monotonic()
        if name not in self._frames:
            viewer = self._viewer
            standing = self.look_up(name) if name else TournamentView()
            board = None
            if name and standing.state:
                board = views.board(name, standing, viewer.read(name, History))
            view = {
                "name": name,
                "only": self._name,
                "controls": self._controls,
                "known": viewer.knows(name or ""),
                "notice": notice(standing, viewer.connection),
                "tournaments": sorted(
                    key for key, each in viewer.tournaments.items() if each.state
                ),
                "board": board,
                "standings": None if name else views.standings(viewer),
            }
            self._frames[name] = json.dumps(view, separators=(",", ":"))
        return self._frames[name]


async def _send(request: web.Request, response: web.StreamResponse, text: str) -> bool:
    """Whether the client took it. If not, it is cut off, so that it cannot take a part for all."""
    with suppress(ConnectionError, TimeoutError):
        async with asyncio.timeout(STALL):
            await response.prepare(request)
            await response.write(text.encode())
        return True
    if request.transport:
        request.transport.abort()
    return False
