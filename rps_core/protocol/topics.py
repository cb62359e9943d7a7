"""Which message travels on which topic, and the one place where payloads are validated."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic import ValidationError

from rps_core.protocol.messages import (
    PAGE,
    ROLES,
    CheckedTotals,
    Control,
    Message,
    Page,
    Result,
    Round,
    Score,
    State,
    Status,
)
from rps_core.protocol.model import Sealed, seal_of
from rps_core.protocol.rules import INTERPRETATIONS

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
# A role that serves every tournament has its status under this name. `NAME` does not match it.
EVERY = "@all"
SAVING_PROBLEM = "$SYS/rps-live/saving-problem"  # a whole topic, under no prefix
SAVE = "$SYS/rps-live/save"  # subscribing to it makes the embedded broker save before its SUBACK
PAYLOAD_LIMIT = 64 * 1024  # bytes
SCORE_CHANNELS = tuple(f"score/{interpretation}" for interpretation in INTERPRETATIONS)

# A topic is PREFIX/NAME/CHANNEL. Beside these channels, the log has one for each page.
CHANNELS: dict[str, type[Message]] = {
    "totals": CheckedTotals,
    "state": State,
    "rounds": Round,
    **dict.fromkeys(SCORE_CHANNELS, Score),
    "result": Result,
    "previous": Result,
    "control": Control,
    **{f"status/{role}": Status for role in ROLES},
}
RETAINED = [key for key, model in CHANNELS.items() if model not in (Round, Control)]


class Envelope(NamedTuple):
    """A message, with the tournament's name and the channel that make up its topic."""

    name: str
    channel: str
    message: Message | None  # None clears a retained message
    stored: bool = False  # it is a retained message, replayed because we subscribed, and not live

    @property
    def retain(self) -> bool:
        """Whether to publish it with the retain flag. An empty message always has the flag."""
        return type(self.message) not in (Round, Control)


def page_channel(number: int) -> str:
    return f"log/{number}"


def topic_of(prefix: str, name: str, channel: str) -> str:
    return f"{prefix}/{name}/{channel}"


def filters_for(prefix: str, name: str | None, channels: Sequence[str]) -> list[str]:
    """Return the topic filters for these channels of one tournament or, with no name, of all."""
    filters = [f"{prefix}/{name or '+'}/{channel}" for channel in channels]
    if name and "status/+" in channels:
        filters.append(f"{prefix}/{EVERY}/status/+")
    return filters


def encode(prefix: str, envelope: Envelope) -> tuple[str, str]:
    """Return the topic and payload to publish. A `Sealed` message gets its seal here."""
    if isinstance(message := envelope.message, Sealed):
        message = message.model_copy(update={"seal": seal_of(message.model_dump())})
    payload = "" if message is None else message.model_dump_json()
    return topic_of(prefix, envelope.name, envelope.channel), payload


def decode(prefix: str, topic: str, payload: bytes, stored: bool) -> Envelope:
    """Parse and validate a message, or raise a ValueError that says what is wrong with it."""
    name, channel, model = _parse_topic(prefix, topic)
    if not payload:
        return Envelope(name, channel, None, stored)
    if len(payload) > PAYLOAD_LIMIT:
        raise ValueError(f"{len(payload):,} bytes is too large")
    try:
        message = model.model_validate_json(payload)
    except ValidationError as error:
        raise ValueError(explain(error)) from None
    if model is not Round:  # rounds are most of the traffic, and none of these checks applies
        _check_seal_and_channel(message, channel, payload)
    return Envelope(name, channel, message, stored)


@lru_cache(maxsize=256)
def _parse_topic(prefix: str, topic: str) -> tuple[str, str, type[Message]]:
    """Return a topic's name, channel and payload class, or raise a ValueError."""
    name, _, channel = topic.removeprefix(f"{prefix}/").partition("/")
    model = Page if channel.startswith("log/") else CHANNELS.get(channel)
    is_shared_status = name == EVERY and model is Status
    if model is None or not (NAME.fullmatch(name) or is_shared_status):
        raise ValueError("not a tournament's topic")
    return name, channel, model


def _check_seal_and_channel(message: Message, channel: str, payload: bytes) -> None:
    """Raise a ValueError if the message is damaged, or belongs on another channel."""
    match message:
        case Sealed(seal=str(seal)) if seal != seal_of(json.loads(payload)):
            raise ValueError("it was changed on the way: its seal does not fit")
        case Score() if not channel.endswith(message.interpretation):
            raise ValueError("it is for the other interpretation")
        case Status() if not channel.endswith(message.role):
            raise ValueError("it is for another role")
        case Page() if channel != page_channel(message.number) or message.first % PAGE != 1:
            raise ValueError("it is another page")


def explain(error: ValidationError) -> str:
    """Describe every missing field of a payload and its first other fault, without quoting it."""
    missing, others = [], []
    for fault in error.errors(include_input=False, include_url=False):
        if fault["type"] == "missing":
            missing.append(".".join(map(str, fault["loc"])))
        elif fault["loc"]:
            others.append(f"{fault['loc'][0]}: {fault['msg']}")
        else:
            others.append(fault["msg"])
    parts = [f"missing {', '.join(missing)}"] if missing else []
    return "; ".join(parts + others[:1])
