"""`rps control`: sends one control and prints its effect, or removes a tournament."""

import json
import time

from rps_cli.output import write
from rps_core.errors import BadInput
from rps_core.messages import Action, Control
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_core.text import count_of, parse_rate, parse_round, printable
from rps_live.pending_control import PendingControl
from rps_live.status_line import rate_words
from rps_live.viewer import Viewer
from simulator.cleaner import Cleaner


def parse_control(action: Action, value: str | None) -> Control:
    if action not in ("rate", "skip-to"):
        refuse_value(action, value)
        return Control(action=action)
    if value is None:
        raise BadInput(f"{action} needs a value, as in `rps control {action} 100`")
    return Control(action=action, value=(parse_rate if action == "rate" else parse_round)(value))


def refuse_value(action: str, value: str | None) -> None:
    if value is not None:
        raise BadInput(f"{action} takes no value, but got '{printable(value)}'")


async def steer(
    settings: Settings, name: str, control: Control, timeout: float, as_json: bool
) -> None:
    viewer = Viewer(name, ["state"])
    pending = PendingControl(name, control, time.monotonic(), timeout, wait_for_scorers=True)
    viewer.pending_controls.append(pending)
    async with link_for(viewer, settings) as link:
        await drive(viewer, link, until=lambda: pending.done)
    if pending.error:
        raise pending.error
    state = pending.state
    assert state is not None
    text = f"{name}: {state.phase} at round {state.sent} of {state.rounds}, {rate_words(state)}"
    write(state.model_dump_json() if as_json else text)


async def clear(settings: Settings, name: str, timeout: float, as_json: bool) -> None:
    cleaner = Cleaner(name, timeout)
    async with link_for(cleaner, settings) as link:
        await drive(cleaner, link)
    if cleaner.error:
        raise cleaner.error
    pages = len(cleaner.log_writer.removed)
    text = f"{name}: cleared {count_of(cleaner.cleared, 'retained message')}"
    text += f", and {count_of(pages, 'page')} of the log" if pages else ""
    write(json.dumps({"cleared": cleaner.cleared}) if as_json else text)
