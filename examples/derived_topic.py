"""Publishes the winning streaks of a tournament, live: derived_topic.py [HOST [PORT [NAME]]]

Each message on `streaks/NAME` is retained, and holds all that is needed to continue. So it is also
the checkpoint: after a restart, this program reads its own last message and goes on from there.
"""

import asyncio
import json
import sys
from contextlib import suppress

import aiomqtt

from rps_live import Row, Unfinished, rounds

START = {"run": None, "round": 0, "streak": 0, "longest": 0}
REPLAY_WAIT = 1.0  # seconds; MQTT cannot say that a topic has no retained message


def advance(checkpoint: dict, row: Row) -> dict:
    if row.run != checkpoint["run"]:
        checkpoint = START  # `rounds` gives any other run from round 1
    streak = checkpoint["streak"] + 1 if row.move_result == "win" else 0
    longest = max(checkpoint["longest"], streak)
    return {"run": row.run, "round": row.round, "streak": streak, "longest": longest}


async def read_checkpoint(client: aiomqtt.Client, topic: str) -> dict:
    await client.subscribe(topic)
    try:
        message = await asyncio.wait_for(anext(client.messages), REPLAY_WAIT)
    except TimeoutError:
        return START
    finally:
        await client.unsubscribe(topic)
    return json.loads(message.payload)


async def main(host: str = "127.0.0.1", port: str = "1883", name: str = "default") -> None:
    url, topic = f"mqtt://{host}:{port}", f"streaks/{name}"
    async with aiomqtt.Client(host, int(port)) as client:
        checkpoint = await read_checkpoint(client, topic)
        await client.subscribe(f"rps/{name}/state")
        async for message in client.messages:
            state = json.loads(message.payload) if message.payload else {"run": None, "sent": 0}
            done = checkpoint["round"] if state["run"] == checkpoint["run"] else 0
            if state["sent"] <= done:
                continue
            with suppress(Unfinished):  # the run was stopped or replaced: wait for the next
                rows = rounds(url, name, start=checkpoint["round"] + 1, run=checkpoint["run"])
                async for row in rows:
                    checkpoint = advance(checkpoint, row)
                    await client.publish(topic, json.dumps(checkpoint), qos=1, retain=True)


asyncio.run(main(*sys.argv[1:]))
