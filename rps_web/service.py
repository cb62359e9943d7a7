"""Assembles the web scoreboard: a viewer on the broker, the routes, and the HTTP server."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rps_core.link import Link
from rps_core.settings import Settings
from rps_core.tasks import side_tasks
from rps_live.roles import running
from rps_live.viewer import Viewer
from rps_web import server
from rps_web.options import WebOptions
from rps_web.play_routes import PlayRoutes
from rps_web.view_routes import ViewRoutes

log = logging.getLogger("rps")


@asynccontextmanager
async def scoreboard(settings: Settings, options: WebOptions) -> AsyncIterator[Link]:
    """Serve the scoreboard while the block lasts, and yield its link to the broker."""
    # Uploaded guides are parsed in a thread. At Python's default of 5 ms, that thread would delay
    # each turn of the event loop. The setting is process-wide, and this server owns its process.
    sys.setswitchinterval(0.0002)
    viewer = Viewer(settings.name)
    controls = server.is_loopback(options.host) if options.controls is None else options.controls
    async with running(viewer, settings) as link, side_tasks() as start:
        viewing = ViewRoutes(viewer, link, settings.name, controls)
        playing = PlayRoutes(viewing, link, settings, start)
        async with server.serve(viewing.routes + playing.routes, options.host, options.port) as url:
            log.info("the scoreboard is at %s", url)
            try:
                yield link
            finally:
                await playing.close()
                await viewing.close()
