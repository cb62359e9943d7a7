"""A real-sized guide through 100 ms each way to stock Mosquitto."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rig import RPS, free_port, guide, mosquitto, peer, rps, started, timed, timed_output

ROUNDS = 2500
SLOW_LINK = Path(__file__).parents[1] / "tests/rigs/slow_link.py"


@contextmanager
def distant() -> Iterator[int]:
    with mosquitto() as port:
        far = free_port()
        with started([sys.executable, SLOW_LINK, far, port, 0.1, "inf"], ready="listening"):
            yield far


def play(executable: str = RPS) -> dict[str, float]:
    path = guide(ROUNDS)
    with distant() as port:
        seconds, output = timed_output(
            rps(port, "play", path, "--json", executable=executable), path
        )
    return {
        "rps play, seconds": seconds,
        "rps play while playing, rounds/s": json.loads(output)["delivery"]["rate"],
    }


def measure() -> dict[str, float]:
    path = guide(ROUNDS)
    with distant() as port:
        plain = timed(peer("plain.py", port, path), path)
    return {"plain aiomqtt script, seconds": plain} | play()
