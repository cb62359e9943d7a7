"""`rps control`: sends one control and prints its effect, or removes a tournament."""

import json

from rps_cli.output import write
from rps_core.messages import Action
from rps_core.settings import Settings
from rps_core.shell import drive, link_for
from rps_core.text import count_of
from rps_live.status_line import rate_words
from rps_live.steering import control, refuse_value
from simulator.cleaner import Cleaner


async def steer(
    settings: Settings, name: str, action: Action, value: str | None, timeout: float, as_json: bool
) -> None:
    state = await control(
        settings.broker, name, action, value, prefix=settings.prefix, timeout=timeout
    )
    text = f"{name}: {state.phase} at round {state.sent} of {state.rounds}, {rate_words(state)}"
    write(state.model_dump_json() if as_json else text)


async def clear(
    settings: Settings, name: str, value: str | None, timeout: float, as_json: bool
) -> None:
    refuse_value("clear", value)
    cleaner = Cleaner(name, timeout)
    async with link_for(cleaner, settings) as link:
        await drive(cleaner, link)
    pages = len(cleaner.log_writer.removed)
    text = f"{name}: cleared {count_of(cleaner.cleared, 'retained message')}"
    text += f", and {count_of(pages, 'page')} of the log" if pages else ""
    write(json.dumps({"cleared": cleaner.cleared}) if as_json else text)
