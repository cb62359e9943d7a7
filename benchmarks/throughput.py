"""Rounds a second: one message a round at QoS 1, from one publisher to two subscribers."""

import random
import sys
import time
from functools import partial

from rig import (
    RPS,
    SCRATCH,
    TUNED,
    client,
    consumers,
    guide,
    listening,
    mosquitto,
    peer,
    rps,
    started,
    timed,
)

ROUNDS = 30_000


def ceiling() -> float:
    """Mosquitto's own C clients, which parse nothing."""
    line = '{"run":"0123456789ab","round":12345,"opponent":"A","advice":"Y",'
    line += '"checksum":1234567890,"sent_at":1700000000.123456}\n'
    payloads = SCRATCH / "payloads"
    payloads.write_text(line * ROUNDS)
    whole = len("ready\n") + len(line) * ROUNDS
    with mosquitto(TUNED) as port, listening(port, "-t", "r") as a, listening(port, "-t", "r") as b:
        start = time.perf_counter()
        with (
            payloads.open() as file,
            started(client("mosquitto_pub", port, "-t", "r", "-l"), stdin=file),
        ):
            while (heard := min(a.stat().st_size, b.stat().st_size)) < whole:
                if time.perf_counter() - start > 60:
                    sys.exit(f"LOSS: mosquitto_sub heard {heard // len(line)} of {ROUNDS} rounds")
                time.sleep(0.005)
            return ROUNDS / (time.perf_counter() - start)


def script(name: str) -> float:
    with mosquitto(TUNED) as port:
        return ROUNDS / timed(peer(name, port, guide(ROUNDS)), guide(ROUNDS))


def play(settings: str = TUNED, executable: str = RPS) -> float:
    with mosquitto(settings) as port:
        command = rps(port, "play", guide(ROUNDS), "--json", executable=executable)
        return ROUNDS / timed(command, guide(ROUNDS))


def embedded(executable: str = RPS) -> float:
    return ROUNDS / timed([executable, "play", guide(ROUNDS), "--json"], guide(ROUNDS))


def separate(executable: str = RPS) -> float:
    with mosquitto(TUNED) as port, consumers(port, executable):
        command = rps(port, "produce", guide(ROUNDS), "--json", executable=executable)
        return ROUNDS / timed(command, guide(ROUNDS))


OURS = {
    "rps play on tuned Mosquitto": play,
    "rps as four processes": separate,
    "rps play on stock Mosquitto": partial(play, ""),
    "rps play on the embedded broker": embedded,
}


def measure() -> dict[str, float]:
    return {
        "mosquitto_pub into two mosquitto_sub, rounds/s": ceiling(),
        "mqttium script, rounds/s": script("with_mqttium.py"),
        **{f"{label}, rounds/s": contestant() for label, contestant in OURS.items()},
    }


def measure_slower_peers() -> dict[str, float]:
    """These take longer than all the rest together, so they are a suite of their own."""
    return {
        "plain aiomqtt script, rounds/s": script("plain.py"),
        "rps play on tuned Mosquitto, rounds/s": play(),
        "FastStream, rounds/s": script("with_faststream.py"),
    }


def compare_with(other: str) -> dict[str, float]:
    """Run this `rps` and another back to back, in random order, for each of our pipelines."""
    figures = {}
    for label, contestant in OURS.items():
        pair = random.sample([("this", RPS), ("other", other)], 2)
        rates = {which: contestant(executable=executable) for which, executable in pair}
        figures |= {f"{label}: {which}, rounds/s": rates[which] for which in ("this", "other")}
        figures[f"{label}: this/other"] = rates["this"] / rates["other"]
    return figures
