"""The routes that play a guide, or remove a tournament."""

import asyncio
import io
from functools import partial

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from rps_core.errors import BadInput, Unseen
from rps_core.text import printable
from rps_live.arguments import parse_rate
from rps_live.viewing.status_line import own_roles_notice
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.parser import guide_file
from rps_web.bodies import Uploads, check_size, decompress
from rps_web.deadline import Deadline
from rps_web.records import guide_id
from rps_web.requests import ANSWER_WITHIN, Request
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
        deadline = Deadline.of(request).within(ANSWER_WITHIN)
        async with deadline.enforced():
            view = await self._tournaments.open(name)
            seen = _seen_run(request, view)
            is_taken = view.state or name in self._keeper.requested
            if is_taken and request.headers.get("If-None-Match") == "*":
                raise Unseen(f"the name '{name}' is taken")
            guide = guide or await self._played_before(name, view)
        if len(self._keeper.playing - {name}) >= AT_ONCE:
            text = f"this server plays {AT_ONCE} tournaments at once: wait for one, or stop one"
            raise web.HTTPTooManyRequests(text=text)
        run = await self._request_for(name, seen, deadline).play(guide, pace, replace)
        return web.json_response({"run": run, "notes": notes}, status=202)

    async def _remove(self, request: web.Request) -> web.Response:
        name = self._tournaments.name_in(request)
        deadline = Deadline.of(request).within(ANSWER_WITHIN)
        async with deadline.enforced():
            view = await self._tournaments.open(name)
        if not (view.state or view.last_result or self._keeper.store.own(name)):
            raise no_such_tournament(name)
        await self._request_for(name, _seen_run(request, view), deadline).remove()
        return web.Response(status=204)

    def _request_for(self, name: str, seen: str | None, deadline: Deadline) -> Request:
        wait_until = self._tournaments.link.wait_until
        return Request(self._keeper, wait_until, name, seen, deadline.monotonic())

    async def _uploaded(self, request: web.Request, name: str, notes: list[str]) -> Guide:
        check_size(request.content_length or 0)
        async with self._uploads.receive(request, Deadline.of(request)) as body, self._parsing:
            text = io.BytesIO(await asyncio.to_thread(decompress, request, body))
            return await asyncio.to_thread(guide_file.read, text, name, notes.append)

    async def _played_before(self, name: str, view: TournamentView) -> Guide:
        if view.state is None:
            raise no_such_tournament(name)
        if view.state.without:
            raise BadInput(own_roles_notice(view.state))
        if guide := self._keeper.store.find_guide(name, guide_id(view.state)):
            return guide
        cached = await self._tournaments.read_log(name, view)
        if len(cached.codes) < cached.state.rounds:
            raise BadInput(
                "this run was cut short, so its log lacks the rest of the guide: upload it again"
            )
        return Guide(bytes(cached.codes))


def _seen_run(request: web.Request, view: TournamentView) -> str | None:
    """The run that a request applies to: the one in `?run=`, or else the name's current one."""
    return request.query.get("run", view.state.run if view.state else None)


def _flag(request: web.Request, key: str) -> bool:
    text = request.query.get(key, "false")
    try:
        return TypeAdapter(bool).validate_python(text)
    except ValidationError:
        raise BadInput(f"bad {key} '{printable(text)}': expected true or false") from None
