"""From a round's publish until an outside subscriber has its score, at 100 rounds a second."""

import json
import statistics
import sys
import time
from pathlib import Path

from rig import TUNED, consumers, guide, listening, mosquitto, peer, rps, started, timed

ROUNDS = 1000
LISTEN = ["--nodelay", "-F", "%U %t %p", "-t", "+/default/rounds", "-t", "+/default/score/+"]


def p99_ms(heard: Path) -> float:
    time.sleep(0.2)  # for the last scores
    sent_at, scored_at = {}, {}
    for line in heard.read_text().splitlines()[1:]:
        at, topic, payload = line.split(" ", 2)
        message = json.loads(payload)
        if topic.endswith("rounds"):
            sent_at[message["round"]] = message["sent_at"]
        elif message["round"]:
            scored_at.setdefault((topic, message["round"]), float(at))
    if len(scored_at) != 2 * ROUNDS:
        sys.exit(f"LOSS: {len(scored_at)} of {2 * ROUNDS} scores arrived")
    delays = [at - sent_at[number] for (_, number), at in scored_at.items()]
    return 1000 * statistics.quantiles(delays, n=100)[98]


def relay() -> float:
    with mosquitto(TUNED) as port, listening(port, *LISTEN) as heard:
        command = peer("relay.py", port, guide(ROUNDS))
        with started([*command, "move"], "serving"), started([*command, "outcome"], "serving"):
            with started([*command, "publish"]) as publisher:
                publisher.wait()
            return p99_ms(heard)


def ours() -> float:
    with mosquitto(TUNED) as port, listening(port, *LISTEN) as heard, consumers(port):
        timed(rps(port, "produce", guide(ROUNDS), "--rate=100", "--json"), guide(ROUNDS))
        return p99_ms(heard)


def measure() -> dict[str, float]:
    return {"plain two-hop relay, p99 ms": relay(), "rps, p99 ms": ours()}
