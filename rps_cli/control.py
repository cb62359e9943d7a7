"""`rps control`: sends one order, and prints its effect."""

import json
from typing import Literal

from consumers.summary import rate_words
from rps_cli.options import parse_rate
from rps_cli.output import write
from rps_core.errors import BadInput
from rps_core.messages import Action, Control
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_core.text import printable
from simulator.remote import Remote, Sweeper


async def control(
    settings: Settings,
    action: Action | Literal["clear"],
    value: str | None,
    timeout: float,
    as_json: bool,
) -> None:
    name = settings.name
    assert name is not None
    if value is not None and action not in ("rate", "skip-to"):
        raise BadInput(f"{action} takes no value, but got '{printable(value)}'")
    errand = (
        Sweeper(name, timeout)
        if action == "clear"
        else Remote(name, _order(action, value), timeout)
    )
    async with link_for(errand, settings) as link:
        await drive(errand, link)
    if errand.error:
        raise errand.error
    if isinstance(errand, Sweeper):
        told = f"{name}: cleared {errand.cleared} retained messages"
        write(json.dumps({"cleared": errand.cleared}) if as_json else told)
    elif state := errand.state:
        told = f"{name}: {state.phase} at round {state.sent} of {state.rounds}, {rate_words(state)}"
        write(state.model_dump_json() if as_json else told)


def _order(action: Action, value: str | None) -> Control:
    if action not in ("rate", "skip-to"):
        return Control(action=action)
    if value is None:
        raise BadInput(f"{action} needs a value, as in `rps control {action} 100`")
    if action == "rate":
        return Control(action=action, value=parse_rate(value))
    if not (value.isdecimal() and len(value) < 16 and int(value)):
        raise BadInput(f"bad round '{printable(value)}': expected a whole number from 1 up")
    return Control(action=action, value=int(value))
