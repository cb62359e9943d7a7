"""The example scorer and derived topic, and what the producer says about a faulty scorer."""

import itertools
import json
import re
import sys

from oracle import EXAMPLE, POINTS, assert_exact, random_lines, running
from rig import ROOT, until

SCORER = (ROOT / "examples/scorer.py").read_text()
LINES = random_lines(1300)


def start(broker, source, name="default"):
    script = broker.rig.file(source, ".py")
    return broker.rig.start(sys.executable, script, "127.0.0.1", broker.port, name)


def changed_scorer(old, new):
    assert SCORER.count(old) == 1
    return SCORER.replace(old, new)


def test_the_example_scorer_replaces_ours_and_catches_up_after_a_restart(mosquitto):
    imported = set(re.findall(r"^(?:import|from) (\w+)", SCORER, re.M))
    assert imported - sys.stdlib_module_names == {"aiomqtt"}
    tap, scorer = mosquitto.tap("rps/default/state"), start(mosquitto, SCORER)
    play = mosquitto.play(LINES, "--without", "move", "--paused", "--skip-to", 1100, "--qos", 0)
    tap.sees("state", lambda state: state["scored"] == 1100)
    scorer.kill()
    start(mosquitto, SCORER)
    mosquitto.publish("rps/default/control", '{"action": "resume"}')
    result = play.result()
    assert_exact(result, LINES)
    assert [result["delivery"][each]["qos"] for each in ("move", "outcome")] == [None, 0]
    assert_exact(mosquitto.play(EXAMPLE, "--without", "move", "--replace").result(), EXAMPLE)


# It gives one point too many for each win with scissors, which is the line B Z.
WITH_A_SLIP = changed_scorer('["total"] += points', '["total"] += points + (points == 9)')


def assert_names_the_slip(text):
    words = (
        r"the move scorer is wrong at round (\d+): its total is (\d+), but the guide gives (\d+)"
    )
    number, found, expected = map(int, re.search(words, text).groups())
    assert expected == running(LINES, "move")[number][0]
    assert found == expected + LINES[:number].count("B Z")


def test_a_slip_in_a_scorer_fails_the_run_and_is_named(mosquitto):
    tap = mosquitto.tap("rps/default/result")
    start(mosquitto, WITH_A_SLIP)
    play = mosquitto.play(LINES, "--without", "move").ends(4)
    assert_names_the_slip(play.err.splitlines()[-1])
    assert play.out == ""
    state = mosquitto.retained()["rps/default/state"]
    assert state["phase"] == "failed"
    assert_names_the_slip(state["reason"])
    assert tap.on("result") == []


def test_a_slip_beside_a_correct_copy_is_named_and_never_becomes_the_result(mosquitto):
    """The run finishes on the correct copy's scores, unless that has adopted a wrong one."""
    tap = mosquitto.tap("rps/default/result")
    start(mosquitto, WITH_A_SLIP)
    play = mosquitto.play(LINES, "--paused", "--skip-to", 1200).says("is wrong")
    assert_names_the_slip(play.err)
    mosquitto.publish("rps/default/control", '{"action": "resume"}')
    until(lambda: play.popen.poll() is not None)
    if play.out:
        assert_exact(play.result(), LINES)
    else:
        assert_names_the_slip(play.ends(4).err.splitlines()[-1])
        assert "rps/default/result" not in mosquitto.retained()
    for result in tap.on("result"):
        assert_exact(result, LINES)


def test_a_scorer_that_leaves_fields_out_is_told_all_of_them(mosquitto):
    fields = '"last": None, "behind": False, "delivery": {}}'
    start(mosquitto, changed_scorer(fields, '"behind": False}').replace(', "checksum"]\n', "]\n"))
    play = mosquitto.play(EXAMPLE, "--without", "move").says("being refused")
    [line] = [line for line in play.err.splitlines() if "being refused" in line]
    assert "move scorer" in line
    assert all(field in line for field in ("last", "checksum", "delivery"))
    assert "waiting for the move scorer" not in play.err


def streaks(lines):
    """(round, streak, longest) after each round."""
    wins = [POINTS["move"][line][0] > POINTS["move"][line][1] for line in lines]
    current = list(itertools.accumulate(wins, lambda streak, win: (streak + 1) * win))
    return list(zip(itertools.count(1), current, itertools.accumulate(current, max)))


def test_the_derived_topic_survives_a_kill_and_a_second_guide(mosquitto):
    source, tap = (ROOT / "examples/derived_topic.py").read_text(), mosquitto.tap("streaks/+")
    first_guide, second_guide = LINES[:400], random_lines(150, seed=1)

    def published(run):
        messages = [json.loads(payload) for _, _, payload in tap.rows()]
        return [(m["round"], m["streak"], m["longest"]) for m in messages if m["run"] == run]

    consumer = start(mosquitto, source)
    play = mosquitto.play(first_guide, "--paused", "--skip-to", 300)
    until(lambda: len(tap.rows()) >= 20)
    consumer.kill()
    mosquitto.publish("rps/default/control", '{"action": "resume"}')
    consumer, first = start(mosquitto, source), play.result()["run"]
    until(lambda: len(published(first)) >= 400)
    # The second guide is shorter than the checkpoint's round, and is over before the restart.
    consumer.kill()
    second = mosquitto.play(second_guide, "--replace").result()["run"]
    start(mosquitto, source)
    until(lambda: len(published(second)) >= 150)
    third = mosquitto.play(EXAMPLE, "--replace").result()["run"]
    until(lambda: len(published(third)) >= 3)
    assert published(first) == streaks(first_guide)
    assert published(second) == streaks(second_guide)
    assert published(third) == streaks(EXAMPLE)
