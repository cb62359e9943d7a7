"""Plays the guides that are brought to the page, each with a producer in the server's process."""

import asyncio
import io
import logging
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from aiohttp import web

from rps_core.errors import BadInput, NameInUse, NoConnection, RpsError
from rps_core.link import Link
from rps_core.settings import Settings
from rps_core.shell import drive
from rps_core.tasks import Start
from rps_core.text import parse_rate
from rps_core.timing import DEFAULT_TIMEOUT, WINDOW
from rps_live.roles import producing
from rps_live.tournament_view import TournamentView
from rps_web.server import UPLOAD_LIMIT
from rps_web.view_routes import ViewRoutes
from simulator import generator, reader
from simulator.guide import Guide
from simulator.pace import Pace
from simulator.producer import Producer

AT_ONCE = 16  # tournaments, counting those whose guide is still arriving
UPLOAD_TIME = 60.0  # seconds
START_TIME = 5.0  # seconds for the first heartbeat to come back from the broker
GENERATED = 2500  # rounds

Source = Callable[[web.Request, str, list[str]], Awaitable[Guide]]  # it adds its notes to the list

log = logging.getLogger("rps")


class PlayRoutes:
    def __init__(self, site: ViewRoutes, link: Link, settings: Settings, start: Start) -> None:
        self.routes = [
            web.post("/api/tournaments/{name}", partial(self._play, self._uploaded)),
            web.post("/generated/{name}", partial(self._play, _generated)),
            web.post("/again/{name}", partial(self._play, self._logged)),
        ]
        self._site, self._link, self._settings, self._start = site, link, settings, start
        self._tasks: dict[str, asyncio.Task[object] | None] = {}  # None until the guide is read
        self._producers: set[Producer] = set()
        self._reading = asyncio.Lock()  # guides are parsed one at a time

    async def close(self) -> None:
        if tasks := [task for task in self._tasks.values() if task and task.cancel()]:
            await asyncio.wait(tasks)

    async def _play(self, source: Source, request: web.Request) -> web.Response:
        self._site.admit(request, "application/octet-stream")
        name = self._site.name_in(request)
        paused = request.query.get("paused", "false") not in ("false", "0")
        pace = Pace(parse_rate(request.query.get("rate", "max")), paused)
        if (request.content_length or 0) > UPLOAD_LIMIT:
            raise web.HTTPRequestEntityTooLarge(UPLOAD_LIMIT, request.content_length or 0)
        standing, notes = await self._site.standing(name), list[str]()
        await self._reserve(name, standing)
        try:
            guide = await source(request, name, notes)
        except BaseException:
            del self._tasks[name]
            raise
        producer = Producer(guide, name, pace, timeout=DEFAULT_TIMEOUT, window=self._window)
        task = self._tasks[name] = self._start(self._produce(producer, name))

        def is_seen() -> bool:
            state = self._site.look_up(name).state
            return state is not None and state.producer == producer.id

        await self._link.wait_until(
            lambda: is_seen() or isinstance(producer.ending, RpsError), START_TIME
        )
        if isinstance(producer.ending, RpsError):
            raise producer.ending
        if not is_seen():
            task.cancel()
            raise NoConnection("the broker did not pass the run on; may this login publish?")
        assert producer.state is not None
        return web.json_response({"run": producer.state.run, "notes": notes}, status=202)

    async def _reserve(self, name: str, standing: TournamentView) -> None:
        def is_free() -> bool:
            return not standing.live and name not in self._tasks

        # The producer of a run that has just ended needs a moment to leave.
        if not await self._link.wait_until(is_free, timeout=1.0 if standing.over else 0.0):
            raise NameInUse(f"'{name}' is still playing: stop it, or choose another name")
        if len(self._tasks) >= AT_ONCE:
            text = f"this server plays {AT_ONCE} tournaments at once: wait for one, or stop one"
            raise web.HTTPTooManyRequests(text=text)
        self._tasks[name] = None

    def _window(self) -> int:
        """They share one, so that many at full speed keep no viewer and no control waiting."""
        states = [producer.state for producer in self._producers if producer.state]
        return WINDOW // max(1, sum(state.phase == "playing" for state in states))

    async def _produce(self, producer: Producer, name: str) -> None:
        self._producers.add(producer)
        try:
            settings = replace(self._settings, name=name)
            async with producing(producer, settings, "the server stopped") as link:
                await drive(producer, link)
        except RpsError as error:  # one tournament's trouble is not the server's
            producer.ending = error
        finally:
            self._producers.remove(producer)
            del self._tasks[name]
        if isinstance(producer.ending, RpsError):
            log.warning("%s: %s", name, producer.ending)

    async def _uploaded(self, request: web.Request, name: str, notes: list[str]) -> Guide:
        try:
            body = await asyncio.wait_for(request.read(), UPLOAD_TIME)
        except TimeoutError:
            raise BadInput(f"the guide did not arrive within {UPLOAD_TIME:g} s") from None
        async with self._reading:
            return await asyncio.to_thread(reader.read, io.BytesIO(body), name, notes.append)

    async def _logged(self, request: web.Request, name: str, notes: list[str]) -> Guide:
        history = await self._site.history(name)
        if len(history.codes) < history.state.rounds:
            raise BadInput("this run was cut short, so its log lacks the rest of the guide")
        return Guide(history.codes)


async def _generated(request: web.Request, name: str, notes: list[str]) -> Guide:
    text = "".join(generator.generate(GENERATED, secrets.randbits(32)))
    return reader.read(io.BytesIO(text.encode()), name)
