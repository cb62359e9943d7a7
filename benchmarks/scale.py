"""Rate and memory on long guides, and how fast a scorer that lost everything catches up."""

import json
import time
from contextlib import suppress

from rig import TUNED, check, client, consumers, guide, listening, mosquitto, peak_mib, rps, started


def long_run(rounds: int) -> dict[str, float]:
    with mosquitto(TUNED) as port, consumers(port) as roles:
        with started(rps(port, "produce", guide(rounds), "--json")) as producer:
            while producer.poll() is None:
                with suppress(IndexError):  # it has just ended
                    peaks = {"producer": peak_mib(producer.pid)}
                time.sleep(0.2)
            output = producer.stdout.read()
        check(output, guide(rounds))
        peaks |= {role: peak_mib(process.pid) for role, process in roles.items()}
    figures = {f"{rounds:,} rounds, {role} peak MiB": peak for role, peak in peaks.items()}
    return {f"{rounds:,} rounds, rounds/s": json.loads(output)["delivery"]["rate"], **figures}


def catch_up(rounds: int) -> float:
    """Rounds a second, from a new scorer's first score until it is level with the stream."""

    def finish(command: list[object]) -> None:
        with started(command) as process:
            process.wait()

    topic, path = "rps/default/score/move", guide(rounds + 1)
    with mosquitto(TUNED) as port, consumers(port) as roles:
        produce = rps(port, "produce", path, "--paused", "--json")
        with started(produce, ready="paused") as producer:
            finish(rps(port, "control", "skip-to", rounds))
            roles["move"].kill()
            finish(client("mosquitto_pub", port, "-t", topic, "-r", "-n"))
            with (
                listening(port, "-F", "%U %p", "-t", topic) as heard,
                started(rps(port, "consume", "move")),
            ):
                while f'"round":{rounds},' not in heard.read_text():
                    time.sleep(0.1)
                finish(rps(port, "control", "resume"))
                check(producer.communicate()[0], path)
    scores = [line.split(" ", 1) for line in heard.read_text().splitlines()[1:]]
    first_at = {json.loads(payload)["round"]: float(at) for at, payload in reversed(scores)}
    return rounds / (first_at[rounds] - first_at[0])


def measure() -> dict[str, float]:
    return long_run(100_000) | long_run(1_000_000) | {"catching up, rounds/s": catch_up(100_000)}
