"""Starts the brokers, guides and processes that the benchmarks need."""

import csv
import functools
import getpass
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

PEERS = Path(__file__).parent / "peers"
RPS = str(Path(sys.executable).with_name("rps"))
# Mosquitto's settings: with a queue that never fills, and as in the Compose stack.
TUNED = "set_tcp_nodelay true\nmax_queued_messages 10000000\n"
COMPOSE = "set_tcp_nodelay true\nmax_queued_messages 100000\nautosave_interval 10\n"
CONSUMERS = {"move": ["consume", "move"], "outcome": ["consume", "outcome"], "reporter": ["report"]}

_scratch = tempfile.TemporaryDirectory()
SCRATCH = Path(_scratch.name)


def peer(script: str, *arguments: object) -> list[object]:
    return [sys.executable, PEERS / script, *arguments]


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def peak_until_exit(process: subprocess.Popen[str]) -> float:
    while process.poll() is None:
        with suppress(IndexError):  # it has just ended
            peak = peak_mib(process.pid)
        time.sleep(0.01)
    return peak


def program(name: str) -> str:
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
    return path or sys.exit(f"install {name}")


@functools.cache
def guide(rounds: int) -> Path:
    path = SCRATCH / f"{rounds}.txt"
    with path.open("w") as file:
        subprocess.run([RPS, "generate", f"--rounds={rounds}", "--seed=1"], stdout=file, check=True)
    return path


@functools.cache
def _true_totals(path: Path) -> dict[str, int]:
    return _totals(subprocess.check_output(list(map(str, peer("loop.py", path)))))


def _totals(output: str | bytes) -> dict[str, int]:
    return {name: json.loads(output)[name]["total"] for name in ("move", "outcome")}


def check(output: str, path: Path) -> None:
    if _totals(output) != _true_totals(path):
        sys.exit(f"WRONG TOTALS: {_totals(output)}, not {_true_totals(path)}")


def timed(command: list[object], path: Path) -> float:
    """The seconds that a whole process takes to print the guide's true totals."""
    return timed_output(command, path)[0]


def timed_output(command: list[object], path: Path) -> tuple[float, str]:
    _true_totals(path)
    start = time.perf_counter()
    with started(command) as process:
        try:
            output, errors = process.communicate(timeout=600)
        except subprocess.TimeoutExpired:
            sys.exit(f"LOSS: {command} is still waiting for rounds")
    seconds = time.perf_counter() - start
    if process.returncode:
        sys.exit(f"FAILED: {command}\n{errors}")
    check(output, path)
    return seconds, output


def read_back(port: int, rounds: int) -> tuple[float, float]:
    """The seconds that `rps rounds` takes as a whole process, and its peak memory in MiB."""
    rows = SCRATCH / "rows.csv"
    start = time.perf_counter()
    with rows.open("w") as file, started(rps(port, "rounds"), stdout=file) as reader:
        peak = peak_until_exit(reader)
    seconds = time.perf_counter() - start
    with rows.open() as file:
        [(count, last)] = deque(enumerate(csv.DictReader(file), 1), maxlen=1)
    if count != rounds:
        sys.exit(f"LOSS: {count} of {rounds} rows")
    totals = {name: {"total": int(last[f"{name}_total"])} for name in ("move", "outcome")}
    check(json.dumps(totals), guide(rounds))
    return seconds, peak


@contextmanager
def started(command: list[object], ready: str = "", **options) -> Iterator[subprocess.Popen[str]]:
    """Start a process, wait for `ready` on its stderr, and terminate it when the block ends."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            if ready and not any(ready in line for line in process.stderr):
                sys.exit(f"FAILED to start: {command}")
            yield process
        finally:
            process.terminate()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        return spare.getsockname()[1]


@contextmanager
def mosquitto(settings: str = "") -> Iterator[int]:
    """Run a new Mosquitto, and yield its port."""
    port = free_port()
    config = SCRATCH / f"{port}.conf"
    config.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n{settings}")
    if "autosave" in settings:
        store = Path(tempfile.mkdtemp(dir=SCRATCH))
        with config.open("a") as file:
            file.write(
                f"user {getpass.getuser()}\npersistence true\npersistence_location {store}/\n"
            )
    with started([program("mosquitto"), "-c", config], ready="running"):
        yield port


def rps(port: int, *arguments: object, executable: str = RPS) -> list[object]:
    return [executable, *arguments, f"--broker=mqtt://127.0.0.1:{port}"]


@contextmanager
def consumers(port: int, executable: str = RPS) -> Iterator[dict[str, subprocess.Popen[str]]]:
    with ExitStack() as stack:
        yield {
            role: stack.enter_context(
                started(rps(port, *command, executable=executable), ready="serving")
            )
            for role, command in CONSUMERS.items()
        }


def view(port: int) -> dict:
    """The data that an open scoreboard polls for."""
    return get(port, "/view?name=default")


def get(port: int, path: str) -> Any:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        return json.load(connection.getresponse())


def client(program: str, port: int, *arguments: object) -> list[object]:
    return [program, "-h", "127.0.0.1", "-p", port, "-q", 1, *arguments]


@contextmanager
def listening(port: int, *arguments: object) -> Iterator[Path]:
    """The file that a subscribed `mosquitto_sub` writes to. Its first line is `ready`."""
    path = Path(tempfile.mkstemp(dir=SCRATCH)[1])
    with started(client("mosquitto_pub", port, "-t", "ready", "-m", "ready", "-r")) as publisher:
        publisher.wait()
    command = client("mosquitto_sub", port, "-t", "ready", *arguments)
    with path.open("w") as file, started(command, stdout=file):
        while not path.stat().st_size:
            time.sleep(0.01)
        yield path
