"""The routes that play a guide, or remove a tournament or a listed guide."""

import asyncio
import io
from collections.abc import Sequence

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from rps_core.errors import BadInput
from rps_core.text import printable
from rps_live.arguments import parse_rate
from rps_live.viewing.status_line import own_roles_notice
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.parser import guide_file
from rps_web.bodies import Uploads, check_size, decompress
from rps_web.deadline import Deadline
from rps_web.decisions import listed
from rps_web.errors import PreconditionFailed
from rps_web.records import Record, guide_id
from rps_web.requests import ANSWER_WITHIN, Request
from rps_web.tournaments import Tournaments, no_such_tournament

AT_ONCE = 16  # the most tournaments that this server plays at the same time


class PlayRoutes:
    def __init__(self, tournaments: Tournaments, takes_uploads: bool) -> None:
        self.routes = [
            web.post("/api/tournaments/{name}", self._upload),
            web.post("/again/{name}", self._play_again),
            web.delete("/api/tournaments/{name}", self._remove),
            web.post("/listed/{name}/{run}", self._play_listed),
            web.delete("/listed/{name}/{run}", self._remove_listed),
        ]
        self._tournaments, self._keeper = tournaments, tournaments.viewer
        self._takes_uploads, self._uploads = takes_uploads, Uploads()
        self._parsing = asyncio.Lock()  # guides are decompressed and parsed one at a time

    async def _upload(self, request: web.Request) -> web.Response:
        """Play the guide in the body."""
        name, pace, replace = self._name_to_play(request), _pace(request), _flag(request, "replace")
        notes: list[str] = []
        # The name is taken only once its guide is here, so a stalled upload blocks nobody.
        guide = await self._uploaded(request, name, notes)
        view, deadline = await self._open(request, name)
        action = self._request_to_play(request, name, _seen_run(request, view), deadline)
        return _accepted(await action.upload(guide, pace, replace), notes)

    async def _play_again(self, request: web.Request) -> web.Response:
        """Play the guide of the name's current run."""
        name, pace = self._name_to_play(request), _pace(request)
        view, deadline = await self._open(request, name)
        seen = _seen_run(request, view)
        async with deadline.enforced():
            guide = await self._played_before(name, view)
        action = self._request_to_play(request, name, seen, deadline)
        return _accepted(await action.play(guide, pace, replace=True))

    async def _play_listed(self, request: web.Request) -> web.Response:
        """Play a listed guide. The name must be empty, or hold the run in `?run=`.

        With `?background=true`, as Play all sends it, no page follows the run or races it.
        """
        name, seen = self._name_to_play(request), request.query.get("run")
        is_background = _flag(request, "background")
        _, deadline = await self._open(request, name)
        record = self._listed(request, name)
        guide, pace = self._keeper.store.guides[record.run], _pace(request, str(record.rate))
        action = self._request_to_play(request, name, seen, deadline)
        run = await action.play(guide, pace, replace=seen is not None, background=is_background)
        return _accepted(run)

    async def _remove(self, request: web.Request) -> web.Response:
        """Remove a tournament. With `?run=`, the name's listed guides stay."""
        name = self._tournaments.name_in(request)
        view, deadline = await self._open(request, name)
        if not (view.state or view.last_result or self._keeper.store.of(name)):
            raise no_such_tournament(name)
        action = self._request_for(name, _seen_run(request, view), deadline)
        await action.remove(with_listed="run" not in request.query)
        return web.Response(status=204)

    async def _remove_listed(self, request: web.Request) -> web.Response:
        name = self._tournaments.name_in(request)
        _, deadline = await self._open(request, name)
        await self._request_for(name, None, deadline).remove_listed(self._listed(request, name))
        return web.Response(status=204)

    def _name_to_play(self, request: web.Request) -> str:
        if not self._takes_uploads:
            raise web.HTTPForbidden(text="`rps play --web` takes no guides: use `rps serve`")
        return self._tournaments.name_in(request)

    async def _open(self, request: web.Request, name: str) -> tuple[TournamentView, Deadline]:
        """Return the name's view once it is certain, and the time by which to act on it."""
        deadline = Deadline.of(request).within(ANSWER_WITHIN)
        async with deadline.enforced():
            return await self._tournaments.open(name), deadline

    def _listed(self, request: web.Request, name: str) -> Record:
        """Return the record of the listed guide in the request's path, or raise 404."""
        for record in listed(self._keeper.store.of(name), self._tournaments.track(name)):
            if record.run == request.match_info["run"]:
                return record
        raise web.HTTPNotFound(text=f"that guide of '{name}' is no longer listed")

    def _request_to_play(
        self, request: web.Request, name: str, seen: str | None, deadline: Deadline
    ) -> Request:
        """Return a request that may start a run, unless the server is full or a condition fails."""
        writers = self._keeper.writers
        is_taken = self._tournaments.track(name).state or name in writers.requested
        if is_taken and request.headers.get("If-None-Match") == "*":
            raise PreconditionFailed(f"the name '{name}' is taken")
        if len(writers.playing - {name}) >= AT_ONCE:
            text = f"this server plays {AT_ONCE} tournaments at once: wait for one, or stop one"
            raise web.HTTPTooManyRequests(text=text)
        return self._request_for(name, seen, deadline)

    def _request_for(self, name: str, seen: str | None, deadline: Deadline) -> Request:
        deadline.check()
        return Request(self._keeper, self._tournaments.link, name, seen, deadline.seconds_left)

    async def _uploaded(self, request: web.Request, name: str, notes: list[str]) -> Guide:
        """Return the guide in the request's body, and add the parser's remarks to `notes`."""
        check_size(request.content_length or 0)
        async with self._uploads.receive(request, Deadline.of(request)) as body, self._parsing:
            text = io.BytesIO(await asyncio.to_thread(decompress, request, body))
            return await asyncio.to_thread(guide_file.read, text, name, notes.append)

    async def _played_before(self, name: str, view: TournamentView) -> Guide:
        """Return the current run's guide: a kept one if there is one, or else from the log."""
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


def _accepted(run: str, notes: Sequence[str] = ()) -> web.Response:
    return web.json_response({"run": run, "notes": notes}, status=202)


def _pace(request: web.Request, default_rate: str = "max") -> Pace:
    return Pace(parse_rate(request.query.get("rate", default_rate)), _flag(request, "paused"))


def _seen_run(request: web.Request, view: TournamentView) -> str | None:
    """Return the run that a request applies to: the one in `?run=`, or else the current one."""
    return request.query.get("run", view.state.run if view.state else None)


def _flag(request: web.Request, key: str) -> bool:
    text = request.query.get(key, "false")
    try:
        return TypeAdapter(bool).validate_python(text)
    except ValidationError:
        raise BadInput(f"bad {key} '{printable(text)}': expected true or false") from None
