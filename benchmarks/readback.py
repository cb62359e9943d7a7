"""Reading a finished run back, beside playing it and beside NATS JetStream."""

import json
import tempfile

from rig import (
    SCRATCH,
    free_port,
    guide,
    mosquitto,
    peer,
    program,
    read_back,
    rps,
    started,
    timed,
    timed_output,
)

ROUNDS = 200_000


def jetstream() -> float:
    port, store = free_port(), tempfile.mkdtemp(dir=SCRATCH)
    server = [program("nats-server"), "-a", "127.0.0.1", "-p", port, "-js", "-sd", store]
    with started(server, ready="ready"):
        _, output = timed_output(peer("jetstream.py", port, guide(ROUNDS)), guide(ROUNDS))
    return ROUNDS / json.loads(output)["seconds"]


def measure() -> dict[str, float]:
    path = guide(ROUNDS)
    with mosquitto() as port:
        playing = timed(rps(port, "play", path, "--json"), path)
        reading, _ = read_back(port, ROUNDS)
    return {
        "rps play, rounds/s": ROUNDS / playing,
        "rps rounds, rounds/s": ROUNDS / reading,
        "JetStream ordered consumer, messages/s": jetstream(),
    }
