"""No accidental change to a message gets past the seals and the checksum."""

import json
import zlib
from pathlib import Path

import pytest
from oracle import EXAMPLE, random_lines
from simulation import Simulation

from rps_core.protocol.messages import Delivery, Reception, Result, Score, State
from rps_core.protocol.topics import decode

LINES = random_lines(200)
QOS = {"qos": True}  # newer than the seal, and no total depends on it
TOTALS = {"totals": True, "totals_checksum": True}  # they check each other; see test_verified.py
UNSEALED = TOTALS | {"started_at": True, "delivery": QOS | {"move": QOS, "outcome": QOS}}
STORED = json.loads((Path(__file__).parents[1] / "stored/0.2.0.json").read_text())


@pytest.mark.parametrize("channel", ["state", "score/move", "result"])
def test_any_one_digit_changed_is_refused_or_changes_nothing_that_counts(channel):
    sim, topic = Simulation(), f"rps/default/{channel}"
    sim.finish(sim.producer(LINES, rate=100), LINES)
    payload, refused = sim.retained[topic], 0
    true = sim.stored(channel).model_dump(exclude=UNSEALED)
    for place in (place for place, byte in enumerate(payload) if chr(byte).isdigit()):
        for digit in set(b"0123456789") - {payload[place]}:
            changed = payload[:place] + bytes([digit]) + payload[place + 1 :]
            try:
                message = decode("rps", topic, changed, False).message
            except ValueError:
                refused += 1
            else:
                assert message.model_dump(exclude=UNSEALED) == true
    assert refused > 200


def test_a_message_that_was_written_anew_with_more_fields_keeps_its_seal():
    sim = Simulation()
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    again = json.dumps({"extra": 1} | result.model_dump(), indent=2, sort_keys=True)
    assert decode("rps", "rps/default/result", again.encode(), True).message == result


def test_a_damaged_checkpoint_is_not_adopted():
    sim, topic = Simulation(), "rps/default/score/move"
    producer = sim.producer(LINES, rate=100.0)
    sim.run(1)
    sim.kill(sim.roles["move"])
    sim.run(0.1)
    score = json.loads(sim.retained[topic])
    sim.retained[topic] = json.dumps(score | {"total": score["total"] - 1}).encode()
    sim.restart("move")
    assert sim.finish(producer, LINES).delivery.move.resent >= score["round"]


@pytest.mark.parametrize(("channel", "first"), [("log/1", 1), ("log/0", 2), ("log/00", 1)])
def test_a_page_on_the_wrong_topic_is_junk(channel, first):
    page = json.dumps({"run": "a", "first": first, "codes": "1", "checksum": 1}).encode()
    with pytest.raises(ValueError, match="another page"):
        decode("rps", f"rps/default/{channel}", page, True)


def test_stored_messages_keep_their_seals_when_their_models_gain_fields():
    class LaterReception(Reception):
        lost: int = 0

    class LaterDelivery(Delivery):
        move: LaterReception

    class LaterResult(Result):
        venue: str = "home"
        delivery: LaterDelivery

    class LaterScore(Score):
        streak: int = 0
        delivery: LaterReception

    class LaterState(State):
        audience: int = 0

    for model, channel in [
        (LaterResult, "result"),
        (LaterScore, "score/move"),
        (LaterState, "state"),
    ]:
        stored = STORED[f"rps/finished/{channel}"]
        assert model.model_validate_json(json.dumps(stored)).seal == stored["seal"]


def seal_of_0_2_0(message, known):
    """The seal that 0.2.0 expects: it covers the fields that `known`, one of its messages, has."""

    def known_part(value, example):
        if not isinstance(example, dict) or value is None:
            return value
        return {key: known_part(value[key], example[key]) for key in example}

    covered = known_part(message, known)
    for key in ("seal", "phase", "reason", "started_at"):
        covered.pop(key, None)
    return zlib.crc32(json.dumps(covered, sort_keys=True).encode())


@pytest.mark.parametrize("channel", ["state", "score/move", "result"])
def test_release_0_2_0_accepts_the_seals_that_we_publish(channel):
    sim = Simulation()
    sim.finish(sim.producer(LINES, rate=100), LINES)
    assert sim.messages(channel)
    for message in sim.messages(channel):
        sent = json.loads(message.model_dump_json())
        assert sent["seal"] == seal_of_0_2_0(sent, STORED[f"rps/finished/{channel}"])
