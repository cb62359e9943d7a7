"""Rounds a second: one message a round at QoS 1, from one publisher to two subscribers."""

import sys
import time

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


def play(settings: str) -> float:
    with mosquitto(settings) as port:
        return ROUNDS / timed(rps(port, "play", guide(ROUNDS), "--json"), guide(ROUNDS))


def embedded() -> float:
    return ROUNDS / timed([RPS, "play", guide(ROUNDS), "--json"], guide(ROUNDS))


def separate() -> float:
    with mosquitto(TUNED) as port, consumers(port):
        return ROUNDS / timed(rps(port, "produce", guide(ROUNDS), "--json"), guide(ROUNDS))


def measure() -> dict[str, float]:
    return {
        "mosquitto_pub into two mosquitto_sub, rounds/s": ceiling(),
        "plain aiomqtt script, rounds/s": script("plain.py"),
        "rps play on tuned Mosquitto, rounds/s": play(TUNED),
        "FastStream, rounds/s": script("with_faststream.py"),
        "rps as four processes, rounds/s": separate(),
        "rps play on stock Mosquitto, rounds/s": play(""),
        "rps play on the embedded broker, rounds/s": embedded(),
    }
