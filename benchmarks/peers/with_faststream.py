"""The same pipeline on FastStream's MQTT broker, with its logging off."""

import asyncio
import json

from faststream.mqtt import MQTTBroker, QoS
from work import POINTS, Round, arguments, batches, message

TOPIC = "peer/rounds"
QOS = QoS.AT_LEAST_ONCE


def add_up(broker: MQTTBroker, points: dict[str, int], rounds: int) -> asyncio.Future[int]:
    result = asyncio.get_running_loop().create_future()
    total = heard = 0

    @broker.subscriber(TOPIC, qos=QOS)
    async def handle(played: Round) -> None:
        nonlocal total, heard
        total += points[played.opponent + played.advice]
        if (heard := heard + 1) == rounds:
            result.set_result(total)

    return result


async def main() -> None:
    port, lines = arguments()
    url = f"mqtt://127.0.0.1:{port}"
    brokers = publisher, *subscribers = [
        MQTTBroker(url, version="3.1.1", logger=None) for _ in range(3)
    ]
    sums = {
        name: add_up(each, POINTS[name], len(lines))
        for name, each in zip(POINTS, subscribers, strict=True)
    }
    for broker in brokers:
        await broker.start()
    for batch in batches(lines):
        await asyncio.gather(
            *(publisher.publish(message(lines, each), TOPIC, qos=QOS) for each in batch)
        )
    print(json.dumps({name: {"total": await total} for name, total in sums.items()}))
    for broker in brokers:
        await broker.stop()


asyncio.run(main())
