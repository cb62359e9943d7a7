"""The commands that run until they are stopped: the consumers, the web server and the broker."""

import asyncio
import logging
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Context, Option

from rps_broker.saving import BROKER_FILE
from rps_broker.server import embedded_broker, listen, url_of
from rps_cli import options
from rps_cli.children import Block
from rps_cli.lifetime import run
from rps_cli.output import announce
from rps_cli.pipeline import DEFAULT_PORT, listen_or_refuse, pipeline, suggest_subscribing
from rps_cli.summary import score_line, summary
from rps_consumers.reporter import Reporter
from rps_consumers.scorer import Scorer
from rps_core.errors import BadInput
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import Settings
from rps_core.mqtt.shell import running
from rps_core.protocol.messages import ROLES, Result, Score
from rps_core.protocol.rules import Interpretation
from rps_core.storage import OTHER_FOLDERS, FileFormat, check_folder
from rps_live.arguments import make_consumers, parse_qos
from rps_web.migrations import GUIDES_FILE
from rps_web.options import WebOptions

EMBEDDED = "embedded"  # the embedded broker's subfolder, whatever its port

log = logging.getLogger("rps")


def consume(
    settings: Settings,
    interpretation: Annotated[
        Interpretation, Argument(metavar="move|outcome", help="How to read column 2.")
    ],
    qos: options.Qos = None,
    as_json: options.Json = False,
    health_file: options.HealthFile = None,
) -> None:
    """Run the scorer for one interpretation: move or outcome."""

    def show(name: str, score: Score) -> None:
        announce(score.model_dump_json() if as_json else f"{name}: {score_line(score)}")

    scorer = Scorer(interpretation, show, qos=parse_qos(qos))
    _run_until_stopped(running(scorer, settings), ROLES[interpretation], settings, health_file)


def report(
    settings: Settings, as_json: options.Json = False, health_file: options.HealthFile = None
) -> None:
    """Run the reporter, which publishes the totals when a stream ends."""

    def show(name: str, result: Result) -> None:
        heading = "" if as_json else f"{name}: run {result.run}\n"
        announce(heading + summary(result, as_json))

    _run_until_stopped(running(Reporter(show), settings), ROLES["reporter"], settings, health_file)


def web(
    settings: Settings,
    web_options: WebOptions,
    context: Context,
    data: options.Data = None,
    no_data: options.NoData = False,
    health_file: options.HealthFile = None,
) -> None:
    """Serve the web scoreboard."""
    data = _data_folder(context, _subfolder(settings, web_options), GUIDES_FILE)
    serving = scoreboard(settings, web_options._replace(data=data))
    _run_until_stopped(serving, "the scoreboard", settings, health_file)


def serve(
    settings: Settings,
    web_options: WebOptions,
    context: Context,
    mqtt_port: options.MqttPort = None,
    data: options.Data = None,
    no_data: options.NoData = False,
    health_file: options.HealthFile = None,
) -> None:
    """Run the consumers and the web scoreboard.

    Guides can be uploaded to it. Starts an embedded broker unless --broker is given.
    """
    embed = options.chosen(context, "broker", "mqtt_port") != "broker"
    if embed:
        data = _data_folder(context, EMBEDDED, GUIDES_FILE, BROKER_FILE)
    else:
        data = _data_folder(context, _subfolder(settings, web_options), GUIDES_FILE)
    listener = listen_or_refuse(mqtt_port) if embed else None
    with pipeline(settings, make_consumers(), listener, data) as (settings, consumers):
        if embed:
            suggest_subscribing(settings)
        serving = scoreboard(settings, web_options._replace(data=data, embedded=embed))
        _run_until_stopped(serving, "the scoreboard", settings, health_file, beside=consumers)


def broker(
    context: Context,
    port: Annotated[
        int, Option(metavar="N", min=0, max=65535, help="0 picks a free one.")
    ] = DEFAULT_PORT,
    data: options.Data = None,
    no_data: options.NoData = False,
) -> None:
    """Run the embedded broker alone, on 127.0.0.1."""

    async def main() -> None:
        async with embedded_broker(listener, data):
            log.info("the broker is at %s", url_of(listener))
            await asyncio.Event().wait()

    data = _data_folder(context, EMBEDDED, BROKER_FILE)
    listener = listen(port)
    run(main(), service=True)


def scoreboard(settings: Settings, web_options: WebOptions) -> AbstractAsyncContextManager[Link]:
    """Return a block during which the web scoreboard is served. The block yields its link."""
    from rps_web import scoreboard  # aiohttp is slow to import, and only the scoreboard needs it

    return scoreboard.scoreboard(settings, web_options)


def _subfolder(settings: Settings, web_options: WebOptions) -> str | None:
    """Return the name of the default data subfolder for an outside broker, or None for no folder.

    Such a broker keeps the results itself, so the folder holds only uploaded guides. With controls
    off, nobody can upload one.
    """
    # Taking the lowest address gives a cluster one folder, in whatever order its nodes are listed.
    address = min(f"{node.host}-{node.port}" for node in settings.broker.nodes)
    return None if web_options.controls_notice else quote(address, safe="")


def _data_folder(context: Context, subfolder: str | None, *files: FileFormat) -> Path | None:
    """Return the data folder, or None if nothing is to be kept.

    It is the folder given with --data or, by default, `subfolder` of the user's data folder. A
    folder that cannot hold these `files` is refused here, before any file or process is created.
    """
    choice = options.chosen(context, "data", "no_data")
    if choice == "data":
        folder = Path(context.params["data"])
    elif choice is None and subfolder:
        folder = _user_data_folder() / subfolder
    else:
        return None
    check_folder(folder, *files)
    log.info("the data folder is %s", folder.absolute())
    return folder


def _user_data_folder() -> Path:
    from platformdirs import user_data_path  # only these commands need to import it

    try:
        return user_data_path("rps-live", appauthor=False)
    except RuntimeError:
        cause = "there is no default data folder, because this user has no home folder"
        raise BadInput(f"{cause}; {OTHER_FOLDERS}") from None


def _run_until_stopped(
    service: AbstractAsyncContextManager[Link],
    who: str,
    settings: Settings,
    health_file: Path | None,
    beside: Block | None = None,
) -> None:
    """Run a service until a signal stops it, and touch the health file while it is connected.

    `who` names the service in the log. `beside` is a block that starts before the service and ends
    after it.
    """

    async def main() -> None:
        async with beside or nullcontext(), service as link:
            _mark_health(health_file, is_healthy=False)  # an earlier process may have left the file
            await link.up.wait()
            names = f"'{settings.name}'" if settings.name else "every tournament"
            log.info("%s is serving %s", who, names)
            while await link.up.wait():
                _mark_health(health_file, is_healthy=True)
                await asyncio.sleep(1)

    run(main(), service=True)


def _mark_health(file: Path | None, is_healthy: bool) -> None:
    """Touch the health file if the service is healthy, and otherwise remove it."""
    try:
        if file and is_healthy:
            file.touch()
        elif file:
            file.unlink(missing_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write the health file {file}: {error.strerror}") from None
