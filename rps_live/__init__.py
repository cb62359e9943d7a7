"""The Python API: play a guide, follow and steer a tournament, and run a role of your own."""

import logging

from rps_broker.server import local_broker
from rps_core.errors import BadInput, NameInUse, NoConnection, RpsError, Unfinished
from rps_core.mqtt.settings import Broker
from rps_core.protocol.messages import (
    CheckedTotals,
    Control,
    Page,
    Result,
    Round,
    Score,
    State,
    Status,
    Verdict,
)
from rps_core.protocol.role import Connection, Effect, Event, Role
from rps_core.protocol.topics import Envelope
from rps_live.playing import play, run_role, score
from rps_live.reading import rounds
from rps_live.rows import Row
from rps_live.steering import control
from rps_live.subscriber import Subscriber, Update

__all__ = [
    "BadInput",
    "Broker",
    "CheckedTotals",
    "Connection",
    "Control",
    "Effect",
    "Envelope",
    "Event",
    "NameInUse",
    "NoConnection",
    "Page",
    "Result",
    "Role",
    "Round",
    "Row",
    "RpsError",
    "Score",
    "State",
    "Status",
    "Subscriber",
    "Unfinished",
    "Update",
    "Verdict",
    "control",
    "local_broker",
    "play",
    "rounds",
    "run_role",
    "score",
]

# Without a handler, Python would print our warnings in a program that has not set up logging.
logging.getLogger("rps").addHandler(logging.NullHandler())
