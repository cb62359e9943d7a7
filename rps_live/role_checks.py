"""Checks a `Role` of the user's own, so that a mistake in it is an error and not silence.

Only `run_role` uses these checks, so they cost the built-in roles nothing.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from rps_core.errors import BadInput
from rps_core.protocol.messages import ROLES, Message, Page
from rps_core.protocol.role import Effect, Event, Role
from rps_core.protocol.topics import CHANNELS, NAME, Envelope, page_channel

PAGE_CHANNEL = re.compile("log/(0|[1-9][0-9]*)")
CHANNEL_CHOICES = f"{', '.join(CHANNELS)}, or log/K with a page number for K"


class CheckedRole(Role):
    """Passes everything on to the user's role, and raises `BadInput` for a mistake in it."""

    def __init__(self, role: Role) -> None:
        _check_construction(role)
        super().__init__(role.title, role.channels, role.qos)
        self._role, self.junk = role, role.junk
        self._copy_attributes()

    def receive(self, event: Event, now: float) -> Sequence[Effect]:
        return self._checked("receive", self._role.receive(event, now))

    def tick(self, now: float) -> Sequence[Effect]:
        return self._checked("tick", self._role.tick(now))

    def leave(self) -> Sequence[Effect]:
        return self._checked("leave", self._role.leave())

    def _checked(self, method: str, returned: object) -> list[Effect]:
        """Return the effects that a call of the role has returned, once each has been checked."""
        if returned is None:  # the method has ended without a `return`
            returned = []
        # An Envelope is a tuple, so one without a list around it would be taken for its fields.
        if isinstance(returned, Envelope) or not isinstance(returned, Iterable):
            raise BadInput(
                f"{type(self._role).__name__}.{method} must return a list of Envelopes, "
                f"not {type(returned).__name__}"
            )
        effects = list(returned)
        for effect in effects:
            _check_effect(effect)
        self._copy_attributes()
        return effects

    def _copy_attributes(self) -> None:
        """Copy what the role tells its driver, which reads it from this object."""
        self.wake_at, self.done, self.error = self._role.wake_at, self._role.done, self._role.error


def _check_construction(role: Role) -> None:
    """Raise `BadInput` unless this is a role whose title and channels exist."""
    if not isinstance(role, Role):
        raise BadInput(f"bad role {role!r}: expected an instance of a subclass of Role")
    if not hasattr(role, "channels"):
        raise BadInput(f"{type(role).__name__} must call super().__init__(title, channels)")
    if role.title not in (None, *ROLES):
        raise BadInput(f"bad title {role.title!r}: expected None, or one of {', '.join(ROLES)}")
    if isinstance(role.channels, str) or not isinstance(role.channels, Collection):
        raise BadInput(f"bad channels {role.channels!r}: expected a list, such as ['state']")
    for channel in role.channels:
        if not _can_receive_on(channel):
            raise BadInput(
                f"cannot subscribe to the channel {channel!r}: expected one of {CHANNEL_CHOICES}; "
                "a wildcard, as in score/+, must match one of these"
            )


def _check_effect(effect: object) -> None:
    if not isinstance(effect, Effect):
        raise BadInput(
            f"cannot publish a bare {type(effect).__name__}: "
            "expected Envelope(name, channel, message)"
        )
    if not isinstance(effect, Envelope):
        return
    name, channel, message, _ = effect
    if not (isinstance(name, str) and NAME.fullmatch(name)):
        raise BadInput(
            f"cannot publish under the name {name!r}: expected 1 to 64 letters, digits, - and _"
        )
    if (model := _model_of(channel)) is None:
        raise BadInput(
            f"cannot publish on the channel {channel!r}: expected one of {CHANNEL_CHOICES}"
        )
    if message is not None and not isinstance(message, model):
        raise BadInput(
            f"bad payload for the channel {channel!r}: expected an rps_live.{model.__name__}, "
            f"or None to clear a retained message, not {type(message).__name__}"
        )


def _model_of(channel: object) -> type[Message] | None:
    """Return the model of this channel's payloads, or None if there is no such channel."""
    if not isinstance(channel, str):
        return None
    return Page if PAGE_CHANNEL.fullmatch(channel) else CHANNELS.get(channel)


def _can_receive_on(channel: object) -> bool:
    """Whether this is a channel, or an MQTT filter that matches one."""
    from paho.mqtt.client import topic_matches_sub  # only a command with a broker imports paho

    if _model_of(channel):
        return True
    known = [*CHANNELS, page_channel(0)]
    return isinstance(channel, str) and any(topic_matches_sub(channel, each) for each in known)
