"""A `move` scorer on plain aiomqtt, using nothing from rps-live: scorer.py [HOST [PORT [NAME]]]

Run it beside `rps play GUIDE --without move`.
"""

import asyncio
import json
import sys
import zlib

import aiomqtt

SHAPES = ["rock", "paper", "scissors"]
OUTCOMES = [("loss", "losses"), ("draw", "draws"), ("win", "wins")]
PAGE = 500  # rounds on a page of the log


def new_score(run: str | None) -> dict:
    counts = ["round", "total", "opponent_total", "wins", "draws", "losses", "checksum"]
    fields = {"run": run, "interpretation": "move", "last": None, "behind": False, "delivery": {}}
    return fields | dict.fromkeys(counts, 0)


def add_round(score: dict, code: str) -> None:
    """A round's code is a digit: 1 for A X, 2 for A Y, up to 9 for C Z."""
    theirs, yours = divmod(int(code) - 1, 3)
    outcome = (yours - theirs + 1) % 3
    points = yours + 1 + 3 * outcome
    opponent_points = theirs + 1 + 3 * (2 - outcome)
    word, counter = OUTCOMES[outcome]
    score["round"] += 1
    score["total"] += points
    score["opponent_total"] += opponent_points
    score[counter] += 1
    score["checksum"] = zlib.crc32(code.encode(), score["checksum"])
    score["last"] = {
        "shape": SHAPES[yours],
        "opponent_shape": SHAPES[theirs],
        "outcome": word,
        "points": points,
        "opponent_points": opponent_points,
    }


def add_rounds(score: dict, first: int, codes: str, checksum: int) -> None:
    """Score the rounds that come next. Ignore duplicates, and anything after a gap or damaged."""
    new = codes[score["round"] + 1 - first :] if first <= score["round"] + 1 else ""
    if zlib.crc32(new.encode(), score["checksum"]) == checksum:
        for code in new:
            add_round(score, code)


async def main(host: str = "127.0.0.1", port: str = "1883", name: str = "default") -> None:
    root, score, sent = f"rps/{name}", new_score(None), 0
    async with aiomqtt.Client(host, int(port)) as client:
        await client.subscribe([(f"{root}/state", 0), (f"{root}/rounds", 0)])
        async for message in client.messages:
            if not message.payload:  # a retained message was cleared
                continue
            data, topic = json.loads(message.payload), message.topic
            if topic.matches(f"{root}/state"):
                if message.retain or data["phase"] in ("finished", "stopped", "failed"):
                    continue  # only a run that is live needs an answer
                if data["run"] != score["run"]:
                    score = new_score(data["run"])
                sent = data["sent"]
            elif data["run"] != score["run"]:
                continue
            elif topic.matches(f"{root}/rounds"):
                code = 3 * "ABC".index(data["opponent"]) + "XYZ".index(data["advice"]) + 1
                add_rounds(score, data["round"], str(code), data["checksum"])
            else:  # the page of the log that we asked for
                await client.unsubscribe(topic.value)
                add_rounds(score, data["first"], data["codes"], data["checksum"])

            score["behind"] = score["round"] < sent
            if len(client.messages) == 0:  # one score can cover many rounds
                await client.publish(f"{root}/score/move", json.dumps(score), qos=1, retain=True)
            if score["behind"] and not topic.matches(f"{root}/rounds"):
                await client.subscribe(f"{root}/log/{score['round'] // PAGE}")


try:
    asyncio.run(main(*sys.argv[1:]))
except aiomqtt.MqttError as error:  # also when `rps play` ends, and its broker with it
    sys.exit(f"no connection to the broker: {error}")
