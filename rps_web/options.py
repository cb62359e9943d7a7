"""The web server's options. This module is quick to import, since it does not load aiohttp."""

import ipaddress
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
    uploads: bool = True  # whether it plays guides, where it has controls

    @property
    def has_controls(self) -> bool:
        if self.controls is not None:
            return self.controls
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    @property
    def not_kept_notice(self) -> str:
        if self.data or not (self.uploads and self.has_controls):
            return ""
        lost = "Results and guides" if self.embedded else "Uploaded guides and their runs"
        return f"{lost} are not kept when this server stops. To keep them, leave out --no-data."
