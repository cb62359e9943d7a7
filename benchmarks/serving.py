"""Answers from `rps serve` with a data folder, each of which waits for the disk."""

import http.client
import json
import statistics
import sys
import tempfile
import time
from contextlib import closing

from rig import RPS, SCRATCH, check, free_port, get, guide, rps, started, timed

ROUNDS = 2500
REQUESTS = 9  # of each kind, on one server; the figure is their median


def upload_seconds(port: int, name: str) -> float:
    """Return the time until the 202, after waiting for the result too and checking it."""
    body, headers = guide(ROUNDS).read_bytes(), {"Content-Type": "application/octet-stream"}
    start = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", f"/api/tournaments/{name}", body, headers)
        status = connection.getresponse().status
    seconds = time.perf_counter() - start
    if status != 202:
        sys.exit(f"FAILED: an upload got {status}")
    while not (result := get(port, f"/api/tournaments/{name}")["result"]):
        time.sleep(0.05)
    check(json.dumps(result), guide(ROUNDS))
    return seconds


def measure(executable: str = RPS) -> dict[str, float]:
    web_port, mqtt_port, path = free_port(), free_port(), guide(ROUNDS)
    folder = tempfile.mkdtemp(dir=SCRATCH)
    serve = [executable, "serve", "--port", web_port, "--mqtt-port", mqtt_port, "--data", folder]
    uploads, commands = [], []
    with started(serve, ready="is serving"):
        for number in range(REQUESTS):
            uploads.append(upload_seconds(web_port, f"upload{number}"))
            produce = "produce", path, "--json", "--name", f"command{number}"
            commands.append(timed(rps(mqtt_port, *produce, executable=executable), path))
    return {
        "an upload's 202, ms": 1000 * statistics.median(uploads),
        "rps produce, seconds": statistics.median(commands),
    }
