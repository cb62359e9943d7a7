"""The pipeline that one would write by hand with aiomqtt and pydantic. It has no guarantees."""

import asyncio
import json
import logging

import aiomqtt
from work import POINTS, Round, arguments, batches, message

TOPIC = "peer/rounds"


async def add_up(client: aiomqtt.Client, points: dict[str, int], rounds: int) -> int:
    total = heard = 0
    async for each in client.messages:
        played = Round.model_validate_json(each.payload)
        total += points[played.opponent + played.advice]
        if (heard := heard + 1) == rounds:
            break
    return total


async def main() -> None:
    port, lines = arguments()
    logging.getLogger("mqtt").setLevel(logging.ERROR)
    publisher, move, outcome = (aiomqtt.Client("127.0.0.1", port) for _ in range(3))
    async with publisher, move, outcome:
        sums = {}
        for name, client in (("move", move), ("outcome", outcome)):
            await client.subscribe(TOPIC, qos=1)
            sums[name] = asyncio.create_task(add_up(client, POINTS[name], len(lines)))
        for batch in batches(lines):
            payloads = [message(lines, index).model_dump_json() for index in batch]
            await asyncio.gather(*(publisher.publish(TOPIC, each, qos=1) for each in payloads))
        print(json.dumps({name: {"total": await task} for name, task in sums.items()}))


asyncio.run(main())
