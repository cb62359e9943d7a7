"""No accidental change to a message gets past the seals and the checksum."""

import json

import pytest
from oracle import EXAMPLE, random_lines
from simulation import Simulation

from rps_core.protocol.messages import Result
from rps_core.protocol.topics import Envelope, decode, encode

LINES = random_lines(200)


@pytest.mark.parametrize("channel", ["state", "score/move", "result"])
def test_any_one_digit_changed_is_refused_or_changes_no_value(channel):
    sim, topic = Simulation(), f"rps/default/{channel}"
    sim.finish(sim.producer(LINES, rate=100), LINES)
    payload, refused = sim.retained[topic], 0
    true = sim.stored(channel)
    for place in (place for place, byte in enumerate(payload) if chr(byte).isdigit()):
        for digit in set(b"0123456789") - {payload[place]}:
            changed = payload[:place] + bytes([digit]) + payload[place + 1 :]
            try:
                message = decode("rps", topic, changed, False).message
            except ValueError:
                refused += 1
            else:
                assert message == true
    assert refused > 200


def test_a_seal_holds_whatever_the_spacing_and_order():
    sim = Simulation()
    result = sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    again = json.dumps(result.model_dump(), indent=2, sort_keys=True)
    assert decode("rps", "rps/default/result", again.encode(), True).message == result


def test_a_seal_covers_a_field_that_the_reader_does_not_know():
    class LaterResult(Result):
        venue: str = "home"

    sim = Simulation()
    later = LaterResult(**dict(sim.finish(sim.producer(EXAMPLE), EXAMPLE)))
    topic, payload = encode("rps", Envelope("default", "result", later))
    assert decode("rps", topic, payload.encode(), True).message.is_from_rps_live
    with pytest.raises(ValueError, match="its seal does not fit"):
        decode("rps", topic, payload.replace("home", "away").encode(), True)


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
