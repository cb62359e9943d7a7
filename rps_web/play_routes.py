"""The routes that play a guide (uploaded, generated or played before) and remove a tournament."""

import asyncio
import io
import secrets
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from pydantic import TypeAdapter, ValidationError

from rps_core.errors import BadInput, NameInUse
from rps_core.text import printable
from rps_live.arguments import parse_rate
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator import generator
from rps_simulator.guide import Guide
from rps_simulator.pace import Pace
from rps_simulator.parser import guide_file
from rps_web.access import Access
from rps_web.bodies import Uploads, check_size, decompress
from rps_web.records import guide_id
from rps_web.runs import Runs
from rps_web.tournaments import Tournaments, no_such_tournament

AT_ONCE = 16  # tournaments that this server plays
GENERATED_ROUNDS = 2500

Parsed = tuple[Guide, list[str]]  # with the parser's notes
Source = Callable[[web.Request, str, TournamentView], Awaitable[Parsed]]  # gets a request's guide


class PlayRoutes:
    def __init__(self, tournaments: Tournaments, access: Access, runs: Runs) -> None:
        self.routes = [
            web.post("/api/tournaments/{name}", partial(self._play, self._uploaded)),
            web.post("/generated/{name}", partial(self._play, _generated)),
            web.post("/again/{name}", partial(self._play, self._played_before)),
            web.delete("/api/tournaments/{name}", self._remove),
        ]
        self._tournaments, self._access, self._runs = tournaments, access, runs
        self._uploads = Uploads()
        self._parsing = asyncio.Lock()  # guides are decompressed and parsed one at a time

    async def _play(self, source: Source, request: web.Request) -> web.Response:
        self._access.check(request, "application/octet-stream")
        name, pace = self._tournaments.name_in(request), _pace_in(request)
        check_size(request.content_length or 0)
        view = await self._tournaments.open(name)
        # The name is taken only once its guide is here, so a stalled upload blocks nobody.
        # Checking before as well spares the client an upload that would be refused.
        await self._check_can_play(request, name, view)
        guide, notes = await source(request, name, view)
        await self._check_can_play(request, name, view)
        run = await self._runs.play(name, view, guide, pace)
        return web.json_response({"run": run, "notes": notes}, status=202)

    async def _check_can_play(self, request: web.Request, name: str, view: TournamentView) -> None:
        is_taken = view.state is not None or name in self._runs.busy_names
        if is_taken and request.headers.get("If-None-Match") == "*":
            raise web.HTTPPreconditionFailed(text=f"the name '{name}' is taken")
        await self._wait_until_free(request, name, view, "stop it, or choose another name")
        if len(self._runs.busy_names - {name}) >= AT_ONCE:
            text = f"this server plays {AT_ONCE} tournaments at once: wait for one, or stop one"
            raise web.HTTPTooManyRequests(text=text)

    async def _wait_until_free(
        self, request: web.Request, name: str, view: TournamentView, advice: str
    ) -> None:
        """With `?run=`, a request applies only to the run that its sender has seen."""
        is_free = await self._runs.wait_until_free(name, view)
        if request.query.get("run") not in (None, view.state and view.state.run):
            raise web.HTTPPreconditionFailed(text=f"that is no longer the current run of '{name}'")
        if not is_free:
            raise NameInUse(f"'{name}' is still playing: {advice}")

    async def _remove(self, request: web.Request) -> web.Response:
        self._access.check(request, None)
        name = self._tournaments.name_in(request)
        view = await self._tournaments.open(name)
        await self._wait_until_free(request, name, view, "stop it first")
        if not (view.state or view.last_result or name in self._tournaments.store.records):
            raise no_such_tournament(name)
        await self._runs.remove(name, view)
        return web.Response(status=204)

    async def _uploaded(self, request: web.Request, name: str, view: TournamentView) -> Parsed:
        async with self._uploads.receive(request) as body, self._parsing:
            return await asyncio.to_thread(lambda: _parse(decompress(request, body), name))

    async def _played_before(self, request: web.Request, name: str, view: TournamentView) -> Parsed:
        if view.state is None:
            raise no_such_tournament(name)
        if kept := self._tournaments.store.record(name).guides.get(guide_id(view.state)):
            return kept.guide, []
        cached = await self._tournaments.read_log(name, view)
        if len(cached.codes) < cached.state.rounds:
            raise BadInput(
                "this run was cut short, so its log lacks the rest of the guide: upload it again"
            )
        return Guide(bytes(cached.codes)), []


async def _generated(request: web.Request, name: str, view: TournamentView) -> Parsed:
    text = "".join(generator.generate(GENERATED_ROUNDS, secrets.randbits(32)))
    return _parse(text.encode(), name)


def _parse(text: bytes, name: str) -> Parsed:
    notes: list[str] = []
    return guide_file.read(io.BytesIO(text), name, notes.append), notes


def _pace_in(request: web.Request) -> Pace:
    rate, paused = request.query.get("rate", "max"), request.query.get("paused", "false")
    try:
        return Pace(parse_rate(rate), TypeAdapter(bool).validate_python(paused))
    except ValidationError:
        raise BadInput(f"bad paused '{printable(paused)}': expected true or false") from None
