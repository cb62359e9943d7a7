"""The same pipeline on mqttium, in one process. It does not check for lost or repeated rounds.

It takes the fast paths that mqttium's documentation gives: `publish_many`, and callback delivery.
"""

import asyncio
import json

from mqttium.api import AsyncClient, PublishMessage
from work import POINTS, Round, arguments, message

TOPIC = "peer/rounds"


def add_up(client: AsyncClient, points: dict[str, int], rounds: int) -> asyncio.Future[int]:
    result = asyncio.get_running_loop().create_future()
    total = heard = 0

    def on_message(each) -> None:
        nonlocal total, heard
        played = Round.model_validate_json(each.payload)
        total += points[played.opponent + played.advice]
        if (heard := heard + 1) == rounds:
            result.set_result(total)

    client.on_message = on_message
    return result


async def main() -> None:
    port, lines = arguments()
    publisher = AsyncClient("publisher")
    subscribers = {name: AsyncClient(name, message_delivery="callback") for name in POINTS}
    sums = {name: add_up(each, POINTS[name], len(lines)) for name, each in subscribers.items()}
    for client in (publisher, *subscribers.values()):
        await client.connect("127.0.0.1", port)
    for client in subscribers.values():
        await client.subscribe(TOPIC, qos=1)
    receipt = await publisher.publish_many(
        PublishMessage(TOPIC, message(lines, index).model_dump_json().encode(), qos=1)
        for index in range(len(lines))
    )
    await receipt.wait()
    print(json.dumps({name: {"total": await total} for name, total in sums.items()}))
    for client in (publisher, *subscribers.values()):
        await client.disconnect()


asyncio.run(main())
