"""The web server's options. This module is quick to import, since it does not load aiohttp."""

import ipaddress
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class WebOptions(NamedTuple):
    """What the command line decides about the web server."""

    host: str
    port: int
    controls: bool | None  # whether users may steer, play and remove; None means on loopback only
    allow_hosts: tuple[str, ...] = ()  # host names at which it answers, besides localhost
    data: Path | None = None  # the folder for uploaded guides; None keeps them in memory
    embedded: bool = False  # whether the broker runs in this command, and so stops with it
    allow_origins: tuple[str, ...] = ()  # the origins of other sites' pages that may read /api/
    uploads: bool = True  # whether it plays guides, if controls are on; `rps play --web` does not

    @property
    def controls_notice(self) -> str:
        """The reason why nobody may steer, play or remove, or "" if they may."""
        is_loopback = getattr(ip_address(self.host), "is_loopback", self.host == "localhost")
        are_on = is_loopback if self.controls is None else self.controls
        return "" if are_on else "controls are off; start the server with --controls"

    @property
    def not_kept_notice(self) -> str:
        """The warning that uploads are lost at exit, or "" if they are kept or none are taken."""
        if self.data or self.controls_notice or not self.uploads:
            return ""
        lost = "Results and guides" if self.embedded else "Uploaded guides and their runs"
        return f"{lost} are not kept when this server stops. To keep them, leave out --no-data."


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the host as an IP address, or None if it is a name."""
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None
