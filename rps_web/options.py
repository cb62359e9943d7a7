"""The web server's options. This module is quick to import, since it does not load aiohttp."""

from typing import NamedTuple


class WebOptions(NamedTuple):
    host: str
    port: int
    controls: bool | None  # None allows them on loopback only
