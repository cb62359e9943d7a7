"""Scores a guide, plays one, or runs a role of the user's own, all in the caller's process."""

import asyncio
import io
import os
import re
from collections.abc import Iterable
from contextlib import AsyncExitStack
from typing import Literal

from rps_broker.server import local_broker
from rps_core.errors import BadInput
from rps_core.mqtt.link import Link
from rps_core.mqtt.settings import DEFAULT_BROKER, DEFAULT_NAME, DEFAULT_PREFIX, Broker, Settings
from rps_core.mqtt.shell import drive, running
from rps_core.protocol.messages import Result, Verdict
from rps_core.protocol.role import Role
from rps_core.protocol.timing import DEFAULT_TIMEOUT
from rps_core.tasks import in_thread, plain_errors
from rps_live.arguments import (
    check_timeout,
    make_consumers,
    parse_pace,
    parse_roles,
    parse_settings,
)
from rps_live.role_checks import CheckedRole
from rps_simulator.guide import Guide
from rps_simulator.parser import guide_file
from rps_simulator.producer import Producer

ROUND = re.compile("[ABC] [XYZ]")

GuideSource = str | os.PathLike[str] | Iterable[str]


def score(guide: GuideSource) -> Verdict:
    """Return a guide's totals at once, with no broker.

        print(score(["A Y", "B X", "C Z"]).move.total)  # 15

    Args:
        guide: A path, or a list of lines such as `["A Y", "B X"]`.

    Raises:
        BadInput: The guide cannot be read, or has a bad line.
    """
    return _load(guide).verdict()


async def play(
    guide: GuideSource,
    broker: Broker | str | None = None,
    name: str = DEFAULT_NAME,
    *,
    prefix: str = DEFAULT_PREFIX,
    rate: float | Literal["max"] = "max",
    paused: bool = False,
    skip_to: int | None = None,
    timeout: float | None = DEFAULT_TIMEOUT,
    without: Iterable[str] = (),
    qos: Literal[0, 1] | None = None,
    replace: bool = False,
) -> Result:
    """Play a guide as a live tournament, and return its result.

        result = await play(["A Y", "B X", "C Z"])

    The producer, both scorers and the reporter run in this event loop. Cancelling the call stops
    the run.

    Args:
        guide: A path, or a list of lines.
        broker: A URL, or a `Broker` with a login. By default it runs a broker of its own.
        name, prefix: The tournament, whose topics are under PREFIX/NAME/.
        rate: Rounds a second, or "max".
        paused: Start paused, until a control such as `control(broker, name, "resume")`.
        skip_to: Play up to this round at full speed first.
        timeout: Seconds without progress before it gives up, or None for no limit.
        without: The roles that you run yourself: "move", "outcome" or "reporter".
        qos: The QoS at which the scorers subscribe. By default it is 1 if connecting takes under
            20 ms, and otherwise 0.
        replace: Take the name even if it holds another guide's result or unfinished run.

    Raises:
        BadInput: The guide or an argument cannot be used.
        NoConnection: The broker stayed out of reach, refused the login, or did not confirm the
            run's last messages.
        Unfinished: The run was stopped, or a role was missing or wrong.
        NameInUse: Another producer is playing under the name, or it holds another guide's result
            or unfinished run.
        RpsError: The run has finished, but the broker of `rps serve` or `rps broker` could not save
            it, as on a full disk.
    """
    settings = parse_settings(Broker() if broker is None else broker, name, prefix)
    pace = parse_pace(rate, paused, skip_to)
    seconds = check_timeout(timeout)
    own_roles = parse_roles(without)
    consumers = make_consumers(own_roles, qos)
    with plain_errors():
        loaded = await asyncio.wrap_future(in_thread(lambda: _load(guide)))  # it can take seconds
        producer = Producer(
            loaded,
            name,
            pace,
            timeout=seconds,
            replace=replace,
            advice="choose another name, or pass replace=True",
            stop_reason="cancelled",
            own_roles=own_roles,
        )
        async with AsyncExitStack() as stack:
            if broker is None:
                url = await stack.enter_async_context(local_broker())
                settings = Settings(Broker(url), name, prefix)
            for role in consumers:
                await stack.enter_async_context(running(role, settings))
            link = await stack.enter_async_context(Link(producer, settings))
            await drive(producer, link)
            result = producer.result()
            await link.confirm_saved("the run has finished")
    return result


async def run_role(
    role: Role,
    broker: Broker | str = DEFAULT_BROKER,
    name: str = DEFAULT_NAME,
    *,
    prefix: str = DEFAULT_PREFIX,
) -> None:
    """Run a role of your own until it sets `done`. `help(Role)` says how to write one.

        await run_role(MyRole(), "mqtt://127.0.0.1:1883", "cup")

    It subscribes to the role's channels, calls its `receive` and `tick`, and publishes what they
    return. It waits for a broker that is away, and reconnects, without a time limit. An exception
    in the role's own code ends it, and reaches the caller unchanged.

    Args:
        role: An instance of your subclass of `Role`.
        broker: A URL, or a `Broker` with a login.
        name, prefix: The tournament, whose topics are under PREFIX/NAME/.

    Raises:
        BadInput: An argument cannot be used, the role names a channel that does not exist, or it
            returns a payload that is not its channel's model.
        NoConnection: The broker refused the login or a subscription.
        RpsError: The role called `self.fail(error)`.
    """
    checked = CheckedRole(role)
    async with Link(checked, parse_settings(broker, name, prefix)) as link:
        await drive(checked, link)


def _load(guide: GuideSource) -> Guide:
    """Read and parse a guide from a path or from lines."""
    is_text = isinstance(guide, str) and ("\n" in guide or ROUND.fullmatch(guide))
    if is_text and not os.path.exists(str(guide)):
        raise BadInput("bad guide: a string is a path; for a guide's text, pass text.splitlines()")
    if isinstance(guide, str | os.PathLike):
        return guide_file.load(os.fspath(guide))
    if isinstance(guide, bytes) or not isinstance(guide, Iterable):
        raise BadInput(f"bad guide: expected a path or a list of lines, not {type(guide).__name__}")
    text = io.BytesIO()
    for number, line in enumerate(guide, 1):
        if not isinstance(line, str):
            raise BadInput(f"guide: line {number}: expected a string, not {type(line).__name__}")
        text.write(line.rstrip("\r\n").encode(errors="surrogatepass") + b"\n")
        if text.tell() > guide_file.SIZE_LIMIT:
            break  # the reader refuses it
    text.seek(0)
    return guide_file.read(text, "guide")
