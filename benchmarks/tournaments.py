"""Many finished tournaments: the web server's start-up, listing and memory, and `rps standings`."""

import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import aiomqtt
from rig import COMPOSE, RPS, free_port, get, guide, mosquitto, peak_mib, rps, started, timed

COUNTS = (1_000, 10_000)
ROUNDS = 2_500


@contextmanager
def embedded() -> Iterator[int]:
    port = free_port()
    with started([RPS, "broker", "--port", port], ready="the broker is at"):
        yield port


async def copy_tournament(port: int, count: int) -> None:
    """Copy the default tournament's retained messages until there are `count` tournaments."""
    async with aiomqtt.Client("127.0.0.1", port) as client:
        client.pending_calls_threshold = 100
        await client.subscribe("rps/default/#")
        await client.unsubscribe("rps/default/#")  # both of these brokers replay before they answer
        retained = [await anext(client.messages) for _ in range(len(client.messages))]
        for number in range(1, count):
            topics = [each.topic.value.replace("default", f"t{number}") for each in retained]
            await asyncio.gather(
                *(
                    client.publish(topic, each.payload, qos=1, retain=True)
                    for topic, each in zip(topics, retained, strict=True)
                )
            )


def check_count(listed: list[dict], count: int) -> None:
    if (ranked := sum(entry["rank"] is not None for entry in listed)) != count:
        sys.exit(f"LOSS: {ranked} of {count} tournaments are ranked")


def list_all(port: int, count: int) -> dict[str, float]:
    timed(rps(port, "play", guide(ROUNDS), "--json"), guide(ROUNDS))
    asyncio.run(copy_tournament(port, count))
    figures, web_port = {}, free_port()

    start = time.perf_counter()
    with started(rps(port, "web", "--port", web_port), ready="serving") as web:
        check_count(get(web_port, "/api/tournaments"), count)
        figures["rps web, seconds to its first listing"] = time.perf_counter() - start
        start = time.perf_counter()
        check_count(get(web_port, "/api/tournaments"), count)
        figures["a later listing, ms"] = 1000 * (time.perf_counter() - start)
        figures["server's peak MiB"] = peak_mib(web.pid)

    start = time.perf_counter()
    output = subprocess.check_output(list(map(str, rps(port, "standings", "--json"))))
    figures["rps standings, seconds"] = time.perf_counter() - start
    check_count([json.loads(line) for line in output.splitlines()], count)
    return figures


def measure() -> dict[str, float]:
    figures = {}
    for name, broker in {"Mosquitto": lambda: mosquitto(COMPOSE), "embedded": embedded}.items():
        for count in COUNTS:
            with broker() as port:
                for label, figure in list_all(port, count).items():
                    figures[f"{count:,} on {name}: {label}"] = figure
    return figures
