"""Starts what `rps play` and `rps serve` have in common: the consumers, and perhaps a broker."""

import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from rps_broker.server import HOST, embedded_broker, listen, url_of
from rps_cli.children import Block, Service, in_child_processes, nested
from rps_cli.output import write_stderr
from rps_consumers.scorer import Scorer
from rps_core.errors import BadInput
from rps_core.mqtt.settings import Broker, Settings
from rps_core.mqtt.shell import running
from rps_core.protocol.messages import ROLES, RoleName
from rps_core.protocol.role import Role

DEFAULT_PORT = 1883  # where clients look for a broker, unless they are told otherwise
STOP_TIMEOUT = 0.5  # seconds for a scorer to publish `offline`; after that, the last will does it

log = logging.getLogger("rps")


def listen_or_refuse(port: int | None) -> socket.socket:
    """Open the embedded broker's port, or raise `BadInput` that says what the user can do.

    A server must not move to another port by itself. Later commands would connect to whichever
    broker has the default port, and leave their results there.
    """
    port = DEFAULT_PORT if port is None else port
    try:
        return listen(port)
    except BadInput as error:
        raise BadInput(
            f"{error}; to use a broker that runs there, add --broker mqtt://{HOST}:{port}, "
            "or start another on a free port with --mqtt-port N"
        ) from None


def listen_or_move(port: int | None, own_roles: Sequence[RoleName]) -> socket.socket:
    """Open the embedded broker's port. If none was chosen and 1883 is taken, open a free one.

    After such a move, it tells the user where to connect `own_roles`, the roles that they run.
    """
    if port is not None:
        return listen_or_refuse(port)
    try:
        return listen(DEFAULT_PORT)
    except BadInput:
        listener = listen(0)
    if own_roles:
        log.warning(
            "port %d is taken, so connect %s to %s; or, to use a broker that runs there, add %s",
            DEFAULT_PORT,
            " and ".join(ROLES[role] for role in own_roles),
            url_of(listener),
            f"--broker mqtt://{HOST}:{DEFAULT_PORT}",
        )
    return listener


@contextmanager
def pipeline(
    settings: Settings,
    consumers: Sequence[Role],
    listener: socket.socket | None,
    data: Path | None = None,
) -> Iterator[tuple[Settings, Block]]:
    """Yield the settings to connect with, and a block during which the consumers run.

    Enter this before the event loop starts, because it forks. Given a listener, it also starts the
    embedded broker on that socket, with `data` as its data folder. The broker stops last, so that
    its last save includes every role's last messages.
    """
    with ExitStack() as stack:
        blocks: list[Block] = []
        if listener:
            # The socket is already listening, so clients can connect while the broker starts.
            settings = replace(settings, broker=Broker(url_of(listener)))
            log.info("started a broker at %s", url_of(listener))
            broker = partial(embedded_broker, listener, data)
            timeout = None if data else STOP_TIMEOUT  # the last save is never cut short
            blocks.append(stack.enter_context(in_child_processes([broker], timeout)))
        # This slow import runs while the broker starts, and the scorers inherit it by the fork.
        import rps_core.mqtt.client  # noqa: F401

        scorers: list[Service] = []
        for role in consumers:
            if isinstance(role, Scorer):
                scorers.append(partial(running, role, settings))
            else:  # the reporter has too little to do to need a process
                blocks.append(running(role, settings))
        blocks.append(stack.enter_context(in_child_processes(scorers, STOP_TIMEOUT)))
        yield settings, nested(blocks)


def suggest_subscribing(settings: Settings) -> None:
    """Print a `mosquitto_sub` command that follows the totals on this broker."""
    node = settings.broker.nodes[0]
    topic = f"{settings.prefix}/{settings.name or '+'}/totals"
    log.info("to follow the totals:")
    write_stderr(f"mosquitto_sub -h {node.host} -p {node.port} -v -t '{topic}'", label="")
