"""`rps play` on a guide of the usual size, beside the time that our dependencies take to import."""

import functools
import subprocess
import sys
import time
from pathlib import Path

from rig import RPS, timed

GUIDE = Path(__file__).parents[1] / "examples/guide.txt"
IMPORTS = [sys.executable, "-c", "import asyncio, pydantic, typer, aiomqtt"]


def import_seconds() -> float:
    start = time.perf_counter()
    subprocess.run(IMPORTS, check=True)
    return time.perf_counter() - start


def play_seconds(executable: str = RPS) -> float:
    return timed([executable, "play", GUIDE, "--json"], GUIDE)


@functools.cache
def warm_up() -> None:
    """The first run writes the bytecode, which an installed package already has."""
    import_seconds()
    play_seconds()


def measure() -> dict[str, float]:
    warm_up()
    play, imports = play_seconds(), import_seconds()
    return {"rps play, seconds": play, "the imports, seconds": imports, "ratio": play / imports}
