"""The Python API: play a guide, follow a tournament, read its rounds and steer it."""

import logging

from rps_core.errors import BadInput, NameInUse, NoConnection, RpsError, Unfinished
from rps_core.messages import Control, Result, Score, State, Verdict
from rps_core.role import Connection
from rps_core.settings import Broker
from rps_live.embedded_broker.server import local_broker
from rps_live.playing import play, score
from rps_live.readback import rounds
from rps_live.rows import Row
from rps_live.steering import control
from rps_live.subscriber import Subscriber, Update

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
