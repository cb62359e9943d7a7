"""Two plain hops with aiomqtt: `publish` sends 100 rounds a second, `relay` answers each."""

import asyncio
import json
import socket
import sys
import time

import aiomqtt
from work import Round, arguments, message


async def main(part: str) -> None:
    port, lines = arguments()
    no_delay = [(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)]
    async with aiomqtt.Client("127.0.0.1", port, socket_options=no_delay) as client:
        if part == "publish":
            start = time.monotonic()
            for index in range(len(lines)):
                await asyncio.sleep(start + index / 100 - time.monotonic())
                await client.publish(
                    "peer/default/rounds", message(lines, index).model_dump_json(), qos=1
                )
            return
        await client.subscribe("peer/default/rounds", qos=1)
        print("serving", file=sys.stderr, flush=True)
        async for each in client.messages:
            score = json.dumps({"round": Round.model_validate_json(each.payload).round})
            await client.publish(f"peer/default/score/{part}", score, qos=1)


asyncio.run(main(sys.argv[3]))
