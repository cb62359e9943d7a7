"""The Python API: play a guide, follow a tournament, read its rounds and steer it."""

import importlib
import logging
from typing import TYPE_CHECKING

from rps_core.errors import BadInput, NameInUse, NoConnection, RpsError, Unfinished
from rps_core.messages import Control, Result, Score, State, Verdict
from rps_core.role import Connection
from rps_core.settings import Broker

# These names are imported on first use, so that a command loads only the modules that it runs.
_MODULES = {
    "Row": "rows",
    "Subscriber": "subscriber",
    "Update": "subscriber",
    "control": "steering",
    "local_broker": "embedded_broker.server",
    "play": "playing",
    "rounds": "readback",
    "score": "playing",
}

if TYPE_CHECKING:
    from rps_live.embedded_broker.server import local_broker
    from rps_live.playing import play, score
    from rps_live.readback import rounds
    from rps_live.rows import Row
    from rps_live.steering import control
    from rps_live.subscriber import Subscriber, Update
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'rps_live' has no attribute '{name}'")
        return getattr(importlib.import_module(f"rps_live.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]


__all__ = [
    "BadInput",
    "Broker",
    "Connection",
    "Control",
    "NameInUse",
    "NoConnection",
    "Result",
    "Row",
    "RpsError",
    "Score",
    "State",
    "Subscriber",
    "Unfinished",
    "Update",
    "Verdict",
    "control",
    "local_broker",
    "play",
    "rounds",
    "score",
]

# Without a handler, Python would print our warnings in a program that has not set up logging.
logging.getLogger("rps").addHandler(logging.NullHandler())
