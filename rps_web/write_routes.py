"""The routes that change something: they play a guide, remove a tournament, or steer."""

import asyncio
import io
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from rps_core.errors import BadInput, NoConnection, Unseen
from rps_core.protocol.messages import Control
from rps_core.protocol.topics import explain
from rps_core.text import printable
from rps_live.arguments import parse_rate
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.parser import guide_file
from rps_web.bodies import Uploads, check_size, decompress
from rps_web.records import guide_id
from rps_web.requests import ANSWER_WITHIN, NO_ANSWER, Request
from rps_web.server import error_response
from rps_web.tournaments import Tournaments, no_such_tournament

AT_ONCE = 16  # tournaments that this server plays


class PlayRoutes:
    def __init__(self, tournaments: Tournaments, takes_uploads: bool) -> None:
        self.routes = [
            web.post("/api/tournaments/{name}", self._play),
            web.post("/again/{name}", partial(self._play, again=True)),
            web.delete("/api/tournaments/{name}", self._remove),
        ]
        self._tournaments, self._keeper = tournaments, tournaments.viewer
        self._takes_uploads, self._uploads = takes_uploads, Uploads()
        self._parsing = asyncio.Lock()  # guides are decompressed and parsed one at a time

    async def _play(self, request: web.Request, again: bool = False) -> web.Response:
        """Play the guide in the body, or `again` the name's own."""
        if not self._takes_uploads:
            raise web.HTTPForbidden(text="`rps play --web` takes no guides: use `rps serve`")
        name = self._tournaments.name_in(request)
        pace = Pace(parse_rate(request.query.get("rate", "max")), _flag(request, "paused"))
        replace = _flag(request, "replace") or again
        notes: list[str] = []
        # The name is taken only once its guide is here, so a stalled upload blocks nobody.
        guide = None if again else await self._uploaded(request, name, notes)
        async with _deadline() as deadline:
            view = await self._tournaments.open(name)
            action = self._request_for(request, name, view, deadline)
            is_taken = view.state or name in self._keeper.requested
            if is_taken and request.headers.get("If-None-Match") == "*":
                raise Unseen(f"the name '{name}' is taken")
            guide = guide or await self._played_before(name, view)
        if len(self._keeper.playing - {name}) >= AT_ONCE:
            text = f"this server plays {AT_ONCE} tournaments at once: wait for one, or stop one"
            raise web.HTTPTooManyRequests(text=text)
        run = await action.play(guide, pace, replace)
        return web.json_response({"run": run, "notes": notes}, status=202)

    async def _remove(self, request: web.Request) -> web.Response:
        name = self._tournaments.name_in(request)
        async with _deadline() as deadline:
            view = await self._tournaments.open(name)
        if not (view.state or view.last_result or self._keeper.store.own(name)):
            raise no_such_tournament(name)
        await self._request_for(request, name, view, deadline).remove()
        return web.Response(status=204)

    def _request_for(
        self, request: web.Request, name: str, view: TournamentView, deadline: float
    ) -> Request:
        """It applies to the run in `?run=`, or else to the one that the server shows now."""
        seen = request.query.get("run", view.state.run if view.state else None)
        return Request(self._keeper, self._tournaments.link.wait_until, name, seen, deadline)

    async def _uploaded(self, request: web.Request, name: str, notes: list[str]) -> Guide:
        check_size(request.content_length or 0)
        async with self._uploads.receive(request) as body, self._parsing:
            text = io.BytesIO(await asyncio.to_thread(decompress, request, body))
            return await asyncio.to_thread(guide_file.read, text, name, notes.append)

    async def _played_before(self, name: str, view: TournamentView) -> Guide:
        if view.state is None:
            raise no_such_tournament(name)
        if guide := self._keeper.store.find_guide(name, guide_id(view.state)):
            return guide
        cached = await self._tournaments.read_log(name, view)
        if len(cached.codes) < cached.state.rounds:
            raise BadInput(
                "this run was cut short, so its log lacks the rest of the guide: upload it again"
            )
        return Guide(bytes(cached.codes))


@asynccontextmanager
async def _deadline() -> AsyncIterator[float]:
    """Yield the time by which a request is answered. The block itself must end by then too."""
    try:
        async with asyncio.timeout(ANSWER_WITHIN):
            yield time.monotonic() + ANSWER_WITHIN
    except TimeoutError:
        raise NoConnection(NO_ANSWER) from None


def _flag(request: web.Request, key: str) -> bool:
    text = request.query.get(key, "false")
    try:
        return TypeAdapter(bool).validate_python(text)
    except ValidationError:
        raise BadInput(f"bad {key} '{printable(text)}': expected true or false") from None


class ControlRoutes:
    def __init__(self, tournaments: Tournaments) -> None:
        self.routes = [web.post("/control", self._one), web.post("/control/all", self._all)]
        self._tournaments, self._viewer = tournaments, tournaments.viewer
        self._uploads = Uploads()  # not shared with guides, which must not crowd out a Stop

    async def _one(self, request: web.Request) -> web.Response:
        control, name = await self._control_in(request), self._tournaments.name_in(request)
        if control.run:  # it is meant for that run, even if a restart has given it a new producer
            control = control.model_copy(update={"producer": None})
        [pending] = await self._send({name: control})
        if pending.error is None:
            return web.Response(text="confirmed")
        return error_response(pending.error, pending.sent)

    async def _all(self, request: web.Request) -> web.Response:
        action = (await self._control_in(request)).action
        if action not in ("pause", "resume"):
            raise BadInput("only pause and resume can be sent to every tournament")
        await self._tournaments.wait_for_broker(self._viewer.knows_all)
        controls = {
            name: Control(action=action, producer=view.state.producer)
            for name, view in self._viewer.tournaments.items()
            if view.live and view.state
        }
        outcomes = await self._send(controls)
        confirmed = sorted(each.name for each in outcomes if each.error is None)
        failed = {each.name: str(each.error) for each in outcomes if each.error}
        return web.json_response({"confirmed": confirmed, "failed": failed})

    async def _control_in(self, request: web.Request) -> Control:
        try:
            async with self._uploads.receive(request) as body:
                control = Control.model_validate_json(decompress(request, body))
        except ValidationError as error:
            raise BadInput(explain(error)) from None
        if not self._viewer.connection.up:
            raise NoConnection("the broker was away")
        return control

    async def _send(self, controls: Mapping[str, Control]) -> list[PendingControl]:
        """Publish these in one tick, and wait until each is confirmed or reaches its deadline."""
        link, now = self._tournaments.link, time.monotonic()
        pending = [self._viewer.order(PendingControl(*each, now)) for each in controls.items()]
        link.wake()
        await link.wait_until(lambda: all(each.done for each in pending))
        return pending
