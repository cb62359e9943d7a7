"""Gives the routes the tournaments by name, with their logs and their ranks.

The viewer is a state machine that never waits. This class adds the waiting: a route awaits one of
its methods, and gets either a view that is certain or an error to answer with.
"""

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
BUSY_TIMEOUT = 60.0  # seconds that it waits for a connected broker, such as for a long log
RANKING_SHARE = 0.05  # the largest share of the server's time that polls may spend on ranking


class Tournaments:
    def __init__(self, viewer: Keeper, link: Link) -> None:
        self.viewer, self.link, self.store = viewer, link, viewer.store
        self.only = viewer.name  # the one name that this server shows, if it was given `--name`
        self._leaderboard = Leaderboard(viewer)
        self._ranked_version: int | None = None
        self._rank_again_at = -math.inf

    def name_in(self, request: web.Request) -> str:
        """Return the name in the request's path or query, or raise if it cannot be shown."""
        name = request.match_info.get("name") or request.query.get("name") or self.only or ""
        if not NAME.fullmatch(name):
            raise BadInput("a name has 1 to 64 letters, digits, - and _")
        if self.only not in (None, name):
            raise web.HTTPNotFound(text=f"this server shows only '{self.only}'")
        return name

    def track(self, name: str) -> TournamentView:
        """Return a tournament's view at once. It may still be empty, or incomplete."""
        return self.viewer.track(name, time.monotonic())

    async def open(self, name: str) -> TournamentView:
        """Return a name's view once it is certain. Its `state` is None if the name has no run."""
        await self._wait_for(name, lambda: self.viewer.is_listed and self.viewer.knows(name))
        return self.track(name)

    async def open_existing(self, name: str) -> TournamentView:
        """Return a name's view once it is certain, or raise 404 if the name has no run."""
        if (view := await self.open(name)).state is None:
            raise no_such_tournament(name)
        return view

    async def _wait_for(self, name: str, condition: Callable[[], object]) -> None:
        """Wait for a condition. Each try looks the name up, so that the viewer keeps its view."""
        self.link.wake()
        await self.wait_for_broker(lambda: self.track(name) and condition())

    async def wait_for_broker(self, condition: Callable[[], object]) -> None:
        """Wait until the condition holds, or raise `NoConnection`.

        It gives up soon if the broker is away. If the broker is connected, it is probably only
        busy, so the wait is much longer.
        """
        if await self.link.wait_until(condition, RECONNECT_TIMEOUT):
            return
        await self.link.wait_until(lambda: condition() or not self.link.up.is_set(), BUSY_TIMEOUT)
        if not condition():
            raise NoConnection(self.viewer.connection.reason or "the broker does not answer")

    async def read_log(self, name: str, view: TournamentView, last: float = math.inf) -> CachedLog:
        """Return an open tournament's log, once it has the rounds played so far, up to `last`.

        Raises 404 if the broker lacks some of those rounds.
        """
        cached = self.viewer.read(name, CachedLog)
        played = min(max(cached.state.sent, view.progress), last)

        def has_rounds() -> bool:
            # A producer that has died never logs its last rounds, so those are not awaited.
            all_are_due = view.live or cached.displaced
            return len(cached.codes) >= (played if all_are_due else min(logged_rounds(view), last))

        fetcher = cached.cursor.fetcher
        await self._wait_for(name, lambda: has_rounds() or fetcher.exhausted or cached.displaced)
        if not has_rounds():
            raise web.HTTPNotFound(text=str(cached.shortfall()))
        return cached

    def last_sheet(self, name: str, view: TournamentView) -> Scoresheet | None:
        """Return the previous result's rounds, from its kept guide.

        It is None if the current run has a result itself, or if that guide is not kept.
        """
        result = None if view.result else view.previous
        guide = self.store.guides.get(result.run) if result else None
        return scoresheet_of(result.run, guide) if result and guide else None

    async def wait_for_whole_list(self) -> None:
        """Wait until every tournament is known, or raise if the broker may have left some out."""
        await self.wait_for_broker(lambda: self.viewer.may_be_short or self.viewer.knows_all())
        if self.viewer.may_be_short:
            raise NoConnection(self.viewer.gaps)

    def leaderboard(self, fresh: bool = False) -> Leaderboard:
        """Return the ranking of all tournaments.

        Ranking thousands takes time, so the last ranking is used again for a moment, in proportion
        to what it cost. With `fresh`, it always includes the latest change.
        """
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
