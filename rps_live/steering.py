"""`control`, which steers a running tournament from Python and for `rps control`."""

import time
from typing import get_args

from rps_core.errors import BadInput
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import DEFAULT_PREFIX, Broker
from rps_core.mqtt.shell import drive
from rps_core.protocol.messages import Action, Control, State
from rps_core.text import printable
from rps_live.arguments import check_timeout, parse_rate, parse_round, parse_settings
from rps_live.viewing.pending_control import PendingControl
from rps_live.viewing.viewer import Viewer


async def control(
    broker: Broker | str,
    name: str,
    action: Action,
    value: float | str | None = None,
    *,
    prefix: str = DEFAULT_PREFIX,
    timeout: float | None = 5.0,
) -> State:
    """Steer a tournament, and return its `State` once the control has taken effect.

        state = await control("mqtt://127.0.0.1:1883", "cup", "skip-to", 100)

    It waits for a producer, and repeats the control until the producer confirms it. After `step`
    and `skip-to` it also waits until those rounds are scored.

    Args:
        broker: A URL, or a `Broker` with a login.
        name, prefix: The tournament, whose topics are under PREFIX/NAME/.
        action: "pause", "resume", "step", "rate", "skip-to" or "stop".
        value: For "rate", rounds a second or "max". For "skip-to", a round.
        timeout: Seconds without progress before it gives up, or None for no limit.

    Raises:
        BadInput: An argument cannot be used, or the round to skip to is past.
        NoConnection: The broker stayed out of reach, or refused the login.
        Unfinished: Nothing is playing, or the producer did not confirm. The control may have been
            obeyed already, but it cannot take effect later.
        RpsError: The producer has obeyed, but the embedded broker has a data folder and cannot
            save to it. The error's `exit_code` is 2.
    """
    message = _parse_control(action, value)
    viewer = Viewer(name, ["state"])
    pending = PendingControl(name, message, time.monotonic(), check_timeout(timeout), patient=True)
    viewer.order(pending)
    async with Link(viewer, parse_settings(broker, name, prefix)) as link:
        await drive(viewer, link, until=lambda: pending.done)
        if pending.error:
            raise pending.error
        await link.confirm_saved("the producer has obeyed")
    assert pending.state is not None
    return pending.state


def refuse_value(action: str, value: object) -> None:
    """Raise `BadInput` if a value was given. Call it for an action that takes none."""
    if value is not None:
        raise BadInput(f"{action} takes no value, but got '{printable(str(value))}'")


def _parse_control(action: Action, value: object) -> Control:
    if action not in get_args(Action):
        expected = ", ".join(get_args(Action))
        raise BadInput(f"bad action '{printable(str(action))}': expected one of {expected}")
    if action not in ("rate", "skip-to"):
        refuse_value(action, value)
        return Control(action=action)
    if value is None:
        raise BadInput(f"{action} needs a value, such as 100")
    parse = parse_rate if action == "rate" else parse_round
    return Control(action=action, value=parse(str(value)))
