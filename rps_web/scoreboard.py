"""Assembles the web scoreboard: a viewer on the broker, the kept guides, and the HTTP routes."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Settings
from rps_core.mqtt.shell import running
from rps_core.storage import Database
from rps_core.tasks import side_tasks
from rps_live.viewing.viewer import Viewer
from rps_web import server
from rps_web.access import Access
from rps_web.control_routes import ControlRoutes
from rps_web.guide_store import GUIDES_FILE, GuideStore
from rps_web.options import WebOptions
from rps_web.play_routes import PlayRoutes
from rps_web.read_routes import ReadRoutes
from rps_web.runs import Runs
from rps_web.tournaments import Tournaments
from rps_web.view_routes import ViewRoutes

log = logging.getLogger("rps")


@asynccontextmanager
async def scoreboard(settings: Settings, options: WebOptions) -> AsyncIterator[Link]:
    """Serve the scoreboard while the block lasts, and yield its link to the broker."""
    # Uploaded guides are parsed in a thread. At Python's default of 5 ms, that thread would delay
    # each turn of the event loop. The setting is process-wide, and this server owns its process.
    sys.setswitchinterval(0.0002)
    viewer, access = Viewer(settings.name), Access(options)
    async with AsyncExitStack() as stack:
        database = stack.enter_context(Database(options.data, GUIDES_FILE))
        store = GuideStore(database, settings.prefix)
        await store.open()
        link = await stack.enter_async_context(running(viewer, settings))
        start_task = await stack.enter_async_context(side_tasks())

        tournaments = Tournaments(viewer, link, store)
        viewing = ViewRoutes(tournaments, access, options)
        runs = Runs(tournaments, settings, options, start_task, on_change=viewing.refresh)
        routes = [
            *viewing.routes,
            *ReadRoutes(tournaments).routes,
            *ControlRoutes(tournaments, access, runs).routes,
            *PlayRoutes(tournaments, access, runs).routes,
        ]
        serving = server.serve(routes, options)
        url = await stack.enter_async_context(serving)
        # These run in reverse: the runs end first, so that open scoreboards can show how they did.
        stack.push_async_callback(viewing.close)
        stack.push_async_callback(runs.close)
        start_task(runs.keep_settling())
        log.info("the scoreboard is at %s", url)
        if notice := options.not_kept_notice(options.has_controls):
            log.info("%s", notice)
        yield link
