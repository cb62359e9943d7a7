"""Long guides: rate, memory, reading back, the chart, and a scorer that lost its state."""

import json
import time
from contextlib import suppress

from rig import (
    COMPOSE,
    TUNED,
    check,
    client,
    consumers,
    free_port,
    guide,
    listening,
    mosquitto,
    peak_mib,
    peak_until_exit,
    read_back,
    rps,
    started,
    view,
)


def long_run(rounds: int) -> dict[str, float]:
    with mosquitto(COMPOSE) as port:
        with (
            consumers(port) as roles,
            started(rps(port, "produce", guide(rounds), "--json")) as producer,
        ):
            peaks = {"producer": peak_until_exit(producer)}
            output = producer.stdout.read()
            peaks |= {role: peak_mib(process.pid) for role, process in roles.items()}
        check(output, guide(rounds))
        _, peaks["rps rounds"] = read_back(port, rounds)
        figures = {
            "rounds/s": json.loads(output)["delivery"]["rate"],
            "seconds to the whole chart": whole_chart(port, rounds),
            **{f"{role} peak MiB": peak for role, peak in peaks.items()},
        }
    return {f"{rounds:,} rounds, {label}": figure for label, figure in figures.items()}


def whole_chart(port: int, rounds: int) -> float:
    """Seconds from starting `rps web` until the scoreboard's chart reaches the last round."""
    web_port, start = free_port(), time.perf_counter()
    with started(rps(port, "web", "--port", web_port)):
        while True:
            with suppress(OSError):
                if (board := view(web_port)["board"]) and board["leads"]["move"][-1][0] == rounds:
                    return time.perf_counter() - start
            time.sleep(0.05)


def catch_up(rounds: int) -> float:
    """Rounds a second, from when a new scorer is online until it has caught up."""

    def finish(command: list[object]) -> None:
        with started(command) as process:
            process.wait()

    def first_heard(text: str) -> float:
        line = next(line for line in heard.read_text().splitlines() if text in line)
        return float(line.split()[0])

    topic, path = "rps/default/score/move", guide(rounds + 1)
    caught_up = f'"round":{rounds},'
    with mosquitto(TUNED) as port, consumers(port) as roles:
        produce = rps(port, "produce", path, "--paused", "--json")
        with started(produce, ready="paused") as producer:
            finish(rps(port, "control", "skip-to", rounds))
            roles["move"].kill()
            roles["move"].wait()
            finish(client("mosquitto_pub", port, "-t", topic, "-r", "-n"))
            with (
                listening(port, "-F", "%U %p", "-t", topic, "-t", "rps/+/status/move") as heard,
                started(rps(port, "consume", "move")),
            ):
                while caught_up not in heard.read_text():
                    time.sleep(0.1)
                finish(rps(port, "control", "resume"))
                check(producer.communicate()[0], path)
    return rounds / (first_heard(caught_up) - first_heard('"online"'))


def measure() -> dict[str, float]:
    return long_run(100_000) | long_run(1_000_000) | {"catching up, rounds/s": catch_up(100_000)}
