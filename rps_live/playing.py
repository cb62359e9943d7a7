"""`play` and `score` for Python programs: the commands of those names, without any output.

They need the top-level packages `simulator` and `consumers`. A project may have modules of its own
under such common names, so these are imported only when they are needed, and checked first.
"""

import asyncio
import importlib.util
import io
import math
import os
import pkgutil
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rps_core.errors import BadInput
from rps_core.messages import Result, Verdict
from rps_core.settings import DEFAULT_NAME, DEFAULT_PREFIX, Broker, Settings
from rps_core.tasks import plain_errors
from rps_core.timing import DEFAULT_TIMEOUT
from rps_live import roles
from rps_live.arguments import check_timeout, parse_pace, parse_qos
from rps_live.embedded_broker.server import local_broker

if TYPE_CHECKING:
    from simulator.guide import Guide

GuideSource = str | os.PathLike[str] | Iterable[str]


def score(guide: GuideSource) -> Verdict:
    """Return a guide's totals at once, with no broker. `guide` is a path, or a list of lines."""
    _check_not_shadowed("simulator")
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
) -> Result:
    """Play a guide with every role in this event loop, and return the result.

    `guide` is a path, or a list of lines. With no `broker`, it runs one of its own. The other
    arguments are the options of `rps play`, and it raises an `RpsError` where that command fails.
    Cancelling it stops the run.
    """
    _check_not_shadowed("simulator")
    _check_not_shadowed("consumers")
    for label, value in {"name": name, "prefix": prefix}.items():
        if not isinstance(value, str):
            raise BadInput(f"bad {label} {value!r}: expected a string")
    if not isinstance(broker, Broker | None):
        broker = Broker(str(broker))
    settings = Settings(broker or Broker(), name, prefix)
    pace = parse_pace(rate, paused, skip_to)
    seconds = check_timeout(math.inf if timeout is None else timeout)
    left_out = [without] if isinstance(without, str) else without
    consumers = roles.make_consumers(left_out, parse_qos(qos))

    from simulator.producer import Producer

    with plain_errors():
        producer = Producer(await _load_in_thread(guide), name, pace, timeout=seconds)
        async with AsyncExitStack() as stack:
            if broker is None:
                url = await stack.enter_async_context(local_broker())
                settings = replace(settings, broker=Broker(url))
            for role in consumers:
                await stack.enter_async_context(roles.running(role, settings))
            link = await stack.enter_async_context(roles.producing(producer, settings, "cancelled"))
            return await roles.play_to_result(producer, link)


async def _load_in_thread(guide: GuideSource) -> "Guide":
    """A large guide takes seconds to parse, and the application's default pool may be busy."""
    pool = ThreadPoolExecutor(1, "rps-guide")
    try:
        return await asyncio.get_running_loop().run_in_executor(pool, _load, guide)
    finally:
        pool.shutdown(wait=False)


def _load(guide: GuideSource) -> "Guide":
    from simulator import reader
    from simulator.parser.source import SIZE_LIMIT

    if isinstance(guide, str | os.PathLike):
        return reader.load(os.fspath(guide))
    if isinstance(guide, bytes) or not isinstance(guide, Iterable):
        raise BadInput(f"bad guide: expected a path or a list of lines, not {type(guide).__name__}")
    text = io.BytesIO()
    for number, line in enumerate(guide, 1):
        if not isinstance(line, str):
            raise BadInput(f"guide: line {number}: expected a string, not {type(line).__name__}")
        text.write(line.rstrip("\r\n").encode(errors="surrogatepass") + b"\n")
        if text.tell() > SIZE_LIMIT:
            break  # the reader refuses it
    text.seek(0)
    return reader.read(text, "guide")


def _check_not_shadowed(package: str) -> None:
    """Raise if importing this package of ours would load someone else's code. Import nothing."""
    ours = Path(__file__).resolve().parents[1] / package
    spec = importlib.util.find_spec(package)
    assert spec is not None
    obstacle = spec.origin  # ours is a namespace package, which has no origin
    # A folder without __init__.py merges with ours, and hides only the modules of the same name.
    our_modules = {module.name for module in pkgutil.iter_modules([ours])}
    for folder in spec.submodule_search_locations or []:
        if obstacle or Path(folder).resolve() == ours:
            break
        clashes = our_modules & {module.name for module in pkgutil.iter_modules([folder])}
        obstacle = f"the module '{min(clashes)}' in {folder}" if clashes else None
    if obstacle:
        raise BadInput(
            f"rps_live needs its own package '{package}', but {obstacle} is in the way: "
            "rename that, or run the rps command instead"
        )
