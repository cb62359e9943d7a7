"""What every route needs from the broker: tournaments by name, their logs and their ranks."""

import math
import time
from collections.abc import Callable

from aiohttp import web

from rps_core.errors import BadInput, NoConnection
from rps_core.mqtt.link import Link
from rps_core.protocol.topics import NAME
from rps_live.viewing.leaderboard import Leaderboard
from rps_live.viewing.tournament_view import TournamentView
from rps_web.cached_log import CachedLog, Scoresheet, logged_rounds, scoresheet_of
from rps_web.keeper import Keeper

RECONNECT_TIMEOUT = 3.0  # seconds that a request waits for a broker that is away
BUSY_TIMEOUT = 60.0  # seconds that it waits for one that is connected, as for a whole log
RANKING_SHARE = 0.05  # of the server's time, at most, is spent on ranking for those who poll


class Tournaments:
    def __init__(self, viewer: Keeper, link: Link) -> None:
        self.viewer, self.link, self.store = viewer, link, viewer.store
        self.only = viewer.name  # the one name that this server shows, if it was given `--name`
        self._leaderboard = Leaderboard(viewer)
        self._ranked_version: int | None = None
        self._rank_again_at = -math.inf

    def name_in(self, request: web.Request) -> str:
        name = request.match_info.get("name") or request.query.get("name") or self.only or ""
        if not NAME.fullmatch(name):
            raise BadInput("a name has 1 to 64 letters, digits, - and _")
        if self.only not in (None, name):
            raise web.HTTPNotFound(text=f"this server shows only '{self.only}'")
        return name

    def track(self, name: str) -> TournamentView:
        """What is known of a tournament now, which may be nothing yet."""
        return self.viewer.track(name, time.monotonic())

    async def open(self, name: str) -> TournamentView:
        """Wait until a name's state is certain."""
        await self._wait_for(name, lambda: self.viewer.is_listed and self.viewer.knows(name))
        return self.track(name)

    async def open_existing(self, name: str) -> TournamentView:
        if (view := await self.open(name)).state is None:
            raise no_such_tournament(name)
        return view

    async def _wait_for(self, name: str, condition: Callable[[], object]) -> None:
        """The condition is tried after each tick, and looking the name up keeps it in use."""
        self.link.wake()
        await self.wait_for_broker(lambda: self.track(name) and condition())

    async def wait_for_broker(self, condition: Callable[[], object]) -> None:
        """Under load a request is slow, but it fails only if the broker is away."""
        if await self.link.wait_until(condition, RECONNECT_TIMEOUT):
            return
        await self.link.wait_until(lambda: condition() or not self.link.up.is_set(), BUSY_TIMEOUT)
        if not condition():
            raise NoConnection(self.viewer.connection.reason or "the broker does not answer")

    async def read_log(self, name: str, view: TournamentView, last: float = math.inf) -> CachedLog:
        """An open tournament's log, once it has the rounds played so far, or up to `last`."""
        cached = self.viewer.read(name, CachedLog)
        played = min(max(cached.state.sent, view.progress), last)

        def has_rounds() -> bool:
            all_are_due = view.live or cached.displaced
            return len(cached.codes) >= (played if all_are_due else min(logged_rounds(view), last))

        fetcher = cached.cursor.fetcher
        await self._wait_for(name, lambda: has_rounds() or fetcher.exhausted or cached.displaced)
        if not has_rounds():
            raise web.HTTPNotFound(text=str(cached.shortfall()))
        return cached

    def last_sheet(self, name: str, view: TournamentView) -> Scoresheet | None:
        """The last result's rounds, from its kept guide, if the current run has no result."""
        result = None if view.result else view.previous
        guide = self.store.guides.get(result.run) if result else None
        return scoresheet_of(result.run, guide) if result and guide else None

    async def wait_for_whole_list(self) -> None:
        """Raise if the broker may have left tournaments out."""
        await self.wait_for_broker(lambda: self.viewer.may_be_short or self.viewer.knows_all())
        if self.viewer.may_be_short:
            raise NoConnection(self.viewer.gaps)

    def leaderboard(self, fresh: bool = False) -> Leaderboard:
        """The ranking. Unless it must be `fresh`, that of thousands may be a moment old."""
        started = time.monotonic()
        if self._ranked_version != self.viewer.version and (
            fresh or started >= self._rank_again_at
        ):
            self._leaderboard = Leaderboard(self.viewer)
            self._ranked_version = self.viewer.version
            self._rank_again_at = started + (time.monotonic() - started) / RANKING_SHARE
        return self._leaderboard


def wants_last_result(request: web.Request) -> bool:
    return request.query.get("result") == "last"


def no_such_tournament(name: str) -> web.HTTPNotFound:
    return web.HTTPNotFound(text=f"there is no tournament named '{name}'")
