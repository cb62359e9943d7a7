"""`rps control`: sends one control and prints its effect, or removes a tournament."""

import json
from typing import Annotated, Literal

from typer import Argument

from rps_cli import options
from rps_cli.output import write
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import DEFAULT_NAME, Settings
from rps_core.mqtt.shell import drive
from rps_core.protocol.messages import Action
from rps_core.text import count_of
from rps_live import steering
from rps_live.viewing.status_line import rate_words
from rps_simulator.cleaner import Cleaner


async def control(
    settings: Settings,
    action: Annotated[
        Literal[Action, "clear"],
        Argument(metavar="ACTION", help="`clear` removes an ended tournament from the broker."),
    ],
    value: Annotated[
        str | None, Argument(metavar="VALUE", help="Rounds a second or max; for skip-to, a round.")
    ] = None,
    name: options.Name = DEFAULT_NAME,
    timeout: options.Timeout = 5.0,
    as_json: options.Json = False,
) -> None:
    """Steer a running tournament.

    ACTION is pause, resume, step, rate N, skip-to N, stop or clear.
    """
    if action == "clear":
        steering.refuse_value(action, value)
        cleaner = Cleaner(name, timeout)
        async with Link(cleaner, settings) as link:
            await drive(cleaner, link)
            await link.confirm_saved(f"'{name}' is removed")
        pages = len(cleaner.log_writer.removed)
        text = f"{name}: cleared {count_of(cleaner.cleared, 'retained message')}"
        if pages:
            text += f", and {count_of(pages, 'page')} of the log"
        write(json.dumps({"cleared": cleaner.cleared}) if as_json else text)
        return
    state = await steering.control(
        settings.broker, name, action, value, prefix=settings.prefix, timeout=timeout
    )
    text = f"{name}: {state.phase} at round {state.sent} of {state.rounds}, {rate_words(state)}"
    write(state.model_dump_json() if as_json else text)
