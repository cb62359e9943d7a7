"""The web server's options. This module is quick to import, since it does not load aiohttp."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple


class WebOptions(NamedTuple):
    host: str
    port: int
    controls: bool | None  # None allows them on loopback only
    allow_hosts: tuple[str, ...] = ()  # host names at which steering and playing are allowed
    data: Path | None = None  # the folder for uploaded guides; None keeps them in memory
    embedded: bool = False  # whether the broker runs in this command, and so stops with it
    allow_origins: tuple[str, ...] = ()  # of the pages that may read /api/, as browsers send them
    # Why the embedded broker cannot save to `data` just now, or None if it can.
    saving_problem: Callable[[], str | None] = lambda: None
    # The retained messages that the broker accepted before this Unix time are on its disk.
    saved_at: Callable[[], float] = time.time
