"""Starts what `rps play` and `rps serve` have in common: the consumers, and perhaps a broker."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from rps_broker.server import embedded_broker, listen, url_of
from rps_cli.children import Block, Service, in_child_processes, nested
from rps_cli.output import write_stderr
from rps_consumers.scorer import Scorer
from rps_core.mqtt.settings import Broker, Settings
from rps_core.mqtt.shell import running
from rps_core.protocol.role import Role

STOP_TIMEOUT = 0.5  # seconds for a scorer to publish `offline`; after that, the last will does it

log = logging.getLogger("rps")


@contextmanager
def pipeline(
    settings: Settings,
    consumers: Sequence[Role],
    embed: bool,
    port: int | None,
    data: Path | None = None,
) -> Iterator[tuple[Settings, Block]]:
    """Yield the settings to connect with, and a block during which the consumers run.

    Enter this before the event loop starts, because it forks. With `embed`, it also starts a
    broker. That stops last, so that it has every role's last messages for its last save.
    """
    with ExitStack() as stack:
        blocks: list[Block] = []
        if embed:
            # It listens before the fork, so clients can connect while the broker starts.
            listener = listen(1883, or_any=True) if port is None else listen(port)
            settings = replace(settings, broker=Broker(url_of(listener)))
            log.info("started a broker at %s", url_of(listener))
            broker = partial(embedded_broker, listener, data)
            timeout = None if data else STOP_TIMEOUT  # the last save is never cut short
            blocks.append(stack.enter_context(in_child_processes([broker], timeout)))
        import rps_core.mqtt.client  # noqa: F401 (while the broker starts, and not in each scorer)

        scorers: list[Service] = []
        for role in consumers:
            if isinstance(role, Scorer):
                scorers.append(partial(running, role, settings))
            else:  # the reporter has too little to do to need a process
                blocks.append(running(role, settings))
        blocks.append(stack.enter_context(in_child_processes(scorers, STOP_TIMEOUT)))
        yield settings, nested(blocks)


def suggest_subscribing(settings: Settings) -> None:
    node, topic = settings.broker.nodes[0], f"{settings.prefix}/{settings.name or '+'}/totals"
    log.info("to follow the totals:")
    write_stderr(f"mosquitto_sub -h {node.host} -p {node.port} -v -t '{topic}'", label="")
