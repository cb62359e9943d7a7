"""What a program imports to follow a tournament, read its rounds and steer it."""

from rps_core.errors import BadInput, NameInUse, NoConnection, RpsError, Unfinished
from rps_core.messages import Control, Result, Score, State
from rps_core.role import Connection
from rps_core.settings import Broker
from rps_live.readback import rounds
from rps_live.rows import Row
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
    "rounds",
]
