"""Stores a guide's rounds in NATS JetStream, and times an ordered consumer that reads them back."""

import asyncio
import json
import time

import nats
from work import POINTS, arguments, batches, message


async def main() -> None:
    port, lines = arguments()
    connection = await nats.connect(f"nats://127.0.0.1:{port}")
    stream = connection.jetstream()
    await stream.add_stream(name="rounds", subjects=["rounds"])
    for batch in batches(lines):
        payloads = [message(lines, index).model_dump_json().encode() for index in batch]
        await asyncio.gather(*(stream.publish("rounds", each) for each in payloads))

    totals, heard, done = dict.fromkeys(POINTS, 0), 0, asyncio.Event()

    async def add(each: nats.aio.msg.Msg) -> None:
        nonlocal heard
        played = json.loads(each.data)
        for name, points in POINTS.items():
            totals[name] += points[played["opponent"] + played["advice"]]
        if (heard := heard + 1) == len(lines):
            done.set()

    start = time.perf_counter()
    await stream.subscribe("rounds", cb=add, ordered_consumer=True)
    await done.wait()
    seconds = time.perf_counter() - start
    print(json.dumps({"seconds": seconds} | {name: {"total": totals[name]} for name in totals}))
    await connection.close()


asyncio.run(main())
