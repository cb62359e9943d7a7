"""The web server's options. This module is quick to import, since it does not load aiohttp."""

import ipaddress
from pathlib import Path
from typing import NamedTuple

from rps_broker.persistence import Saver


class WebOptions(NamedTuple):
    host: str
    port: int
    controls: bool | None  # None allows them on loopback only
    allow_hosts: tuple[str, ...] = ()  # host names at which steering and playing are allowed
    data: Path | None = None  # the folder for uploaded guides; None keeps them in memory
    embedded: bool = False  # whether the broker runs in this command, and so stops with it
    allow_origins: tuple[str, ...] = ()  # of the pages that may read /api/, as browsers send them
    saver: Saver | None = None  # of the embedded broker, if that keeps its messages in `data`
    uploads: bool = True  # whether it plays guides, where it has controls

    @property
    def has_controls(self) -> bool:
        if self.controls is not None:
            return self.controls
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def saving_problem(self) -> str | None:
        return self.saver.problem() if self.saver else None

    def has_saved(self, moment: float) -> bool:
        """Whether no restart can lose what the broker accepted before this Unix time."""
        return self.saver is None or self.saver.saved_at() >= moment

    def not_kept_notice(self, has_controls: bool) -> str:
        if self.data or not (self.embedded or has_controls):
            return ""
        if self.embedded:
            return (
                "Results and guides are not kept when this server stops. "
                "To keep them, use `rps serve --data DIR`."
            )
        return (
            "Uploaded guides are not kept when this server stops, and their runs stop too. "
            "To keep them, use --data DIR. Results stay on the broker."
        )
