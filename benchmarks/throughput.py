"""Rounds a second: one message a round at QoS 1, from one publisher to two subscribers."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from statistics import median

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


def c_clients() -> float:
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


def embedded(*options: str, executable: str = RPS) -> float:
    return ROUNDS / timed([executable, "play", guide(ROUNDS), "--json", *options], guide(ROUNDS))


def separate(executable: str = RPS) -> float:
    with mosquitto(TUNED) as port, consumers(port, executable):
        command = rps(port, "produce", guide(ROUNDS), "--json", executable=executable)
        return ROUNDS / timed(command, guide(ROUNDS))


BASELINE = "a script on mqttium"
OURS = {
    "**`rps play`**, embedded broker": embedded,
    "**`rps play --qos 1`**, embedded broker": partial(embedded, "--qos=1"),
    "**`rps play --broker`**": play,
    "**`rps play --broker`**, stock Mosquitto": partial(play, ""),
    "**`rps produce`**, consumers already running": separate,
}
PEERS = {
    BASELINE: partial(script, "with_mqttium.py"),
    "a script on aiomqtt": partial(script, "plain.py"),
    "a script on FastStream": partial(script, "with_faststream.py"),
    "Mosquitto's C clients, parsing nothing": c_clients,
}


def measure() -> dict[str, float]:
    return {label: contestant() for label, contestant in (OURS | PEERS).items()}


def table(figures: dict[str, list[float]]) -> Iterator[str]:
    """The table in docs/performance.md."""
    yield "| pipeline | median / mqttium's | median, rounds/s | best | worst |"
    yield "|---|--:|--:|--:|--:|"
    for label, runs in figures.items():
        ratio = f"{median(runs) / median(figures[BASELINE]):.2f}"
        rates = [f"{pick(runs):,.0f}" for pick in (median, max, min)]
        yield f"| {' | '.join([label, ratio, *rates])} |"
