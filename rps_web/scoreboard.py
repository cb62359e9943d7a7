"""Assembles the web scoreboard: a viewer on the broker, the kept guides, and the HTTP routes."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from aiohttp import web

from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Settings
from rps_core.mqtt.shell import drive, running
from rps_core.protocol.role import Role
from rps_core.storage import Database, StorageError
from rps_core.tasks import side_tasks
from rps_web import server
from rps_web.control_routes import ControlRoutes
from rps_web.keeper import Keeper
from rps_web.migrations import GUIDES_FILE
from rps_web.options import WebOptions
from rps_web.read_routes import ReadRoutes
from rps_web.records import RecordStore
from rps_web.tournaments import Tournaments
from rps_web.view_routes import ViewRoutes
from rps_web.write_routes import PlayRoutes
from rps_web.writers import Writers

log = logging.getLogger("rps")


@asynccontextmanager
async def scoreboard(settings: Settings, options: WebOptions) -> AsyncIterator[Link]:
    """Serve the scoreboard while the block lasts, and yield its link to the broker."""
    # Uploaded guides are parsed in a thread. At Python's default of 5 ms, that thread would delay
    # each turn of the event loop. The setting is process-wide, and this server owns its process.
    sys.setswitchinterval(0.0002)

    async def run_role(name: str, role: Role) -> None:
        async with Link(role, replace(settings, name=name)) as own_link:
            await drive(role, own_link)

    async def before_response(request: web.Request) -> None:
        """Save what the response may show. After a change, also drop the cached views."""
        if not store.saver.problem:
            with suppress(StorageError):  # the scoreboard says why
                await store.saver.save()
        if request.method != "GET":
            viewing.refresh()

    async with AsyncExitStack() as stack:
        database = stack.enter_context(Database(options.data, GUIDES_FILE))
        store = RecordStore(database, settings.prefix)
        await database.run(store.read)
        await stack.enter_async_context(store.saver.in_background())
        start_task = await stack.enter_async_context(side_tasks())
        stop_reason = None if options.data else "the server stopped"
        writers = Writers(run_role, start_task, stop_reason)
        keeper = Keeper(settings.name, store, writers)
        link = await stack.enter_async_context(running(keeper, settings))

        tournaments = Tournaments(keeper, link)
        viewing = ViewRoutes(tournaments, options)
        routes = [
            *viewing.routes,
            *ReadRoutes(tournaments).routes,
            *ControlRoutes(tournaments).routes,
            *PlayRoutes(tournaments, options.uploads).routes,
        ]
        url = await stack.enter_async_context(server.serve(routes, options, before_response))
        # These are called in reverse order. The runs end first, so that open pages can show that.
        stack.push_async_callback(viewing.close)
        stack.push_async_callback(writers.close)
        log.info("the scoreboard is at %s", url)
        if options.not_kept_notice:
            log.info("%s", options.not_kept_notice)
        yield link
