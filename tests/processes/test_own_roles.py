"""What the commands show, and what they say, when a role is someone's own."""

import json
import sys

import pytest
from oracle import EXAMPLE, assert_exact, random_lines
from oracle import LINES as EACH_KIND
from rig import ROOT, until
from web_client import Web

SCORER = (ROOT / "examples/scorer.py").read_text()
WRONG_REPORTER = """
import asyncio, json, sys, aiomqtt

async def main():
    async with aiomqtt.Client(sys.argv[1], int(sys.argv[2])) as client:
        await client.subscribe("rps/default/state")
        print("ready", flush=True)
        async for message in client.messages:
            state = json.loads(message.payload)
            if state["phase"] in ("ended", "finished"):
                delivery = {"seconds": 1, "rate": 1, "move": {}, "outcome": {}}
                result = state["totals"] | {"run": state["run"], "delivery": delivery}
                result["move"]["total"] += 1
                await client.publish("rps/default/result", json.dumps(result), 1, True)

asyncio.run(main())
"""


def start(broker, source, *name):
    return broker.rig.start(
        sys.executable, broker.rig.file(source, ".py"), "127.0.0.1", broker.port, *name
    )


def start_scorer(broker, old, new):
    assert SCORER.count(old) == 1
    return start(broker, SCORER.replace(old, new))


def standings(broker):
    return json.loads(broker.rps("standings", "--json").ends().out)


def test_no_reader_shows_the_result_of_a_wrong_reporter(mosquitto):
    web, watch = Web(mosquitto), mosquitto.rps("watch", "--exit", "--json")
    start(mosquitto, WRONG_REPORTER).says("ready")
    play = mosquitto.play(EXAMPLE, "--without", "reporter").ends(4)
    assert "its move.total is 16, but the guide gives 15" in play.err
    assert '"type":"result"' not in watch.ends(4).out
    for entry in web.entry("default", lambda entry: not entry["live"]), standings(mosquitto):
        assert (entry["phase"], entry["rank"], entry["last_result"]) == ("failed", None, None)


def test_a_wrong_reporter_beside_ours_changes_no_total(mosquitto):
    start(mosquitto, WRONG_REPORTER).says("ready")
    assert_exact(mosquitto.play(EXAMPLE).result(), EXAMPLE)
    until(lambda: mosquitto.retained().get("rps/default/result", {}).get("delivery")["rate"] == 1)
    assert_exact(standings(mosquitto)["result"], EXAMPLE)
    assert_exact(Web(mosquitto).result("default"), EXAMPLE)
    watch = mosquitto.rps("watch", "--exit", "--json").ends()
    assert_exact(json.loads(watch.out.splitlines()[-1]), EXAMPLE)
    mosquitto.play(["A X"], "--replace").result()
    assert_exact(mosquitto.retained()["rps/default/previous"], EXAMPLE)


def test_a_class_on_one_server_gets_0_for_a_right_scorer_and_4_for_a_wrong_or_absent_one(mosquitto):
    web, lines = Web(mosquitto, command="serve"), ["A X"] * 600 + EACH_KIND
    swapped = SCORER.replace("score[counter]", "score[OUTCOMES[2 - outcome][1]]")
    start(mosquitto, SCORER, "right"), start(mosquitto, swapped, "wrong")
    right, wrong, absent = (
        mosquitto.play(lines, "--without", "move", "--name", name, "--timeout", timeout)
        for name, timeout in {"right": 30, "wrong": 30, "absent": 3}.items()
    )
    assert_exact(right.result(), lines)
    assert "wrong at round 602" in wrong.ends(4).err
    assert "waiting for the move scorer" in absent.ends(4).err
    web.result("right")
    ranks = {each["name"]: each["last_rank"] for each in web.get("/api/tournaments")}
    assert ranks == {"right": 1, "wrong": None, "absent": None}


def test_a_correct_scorer_of_your_own_gets_no_warning(mosquitto):
    start(mosquitto, SCORER)
    err = mosquitto.play(EXAMPLE, "--without", "move").ends().err
    assert not any(words in err for words in ("retain", "rps consume"))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("json.dumps(score)", 'json.dumps(score | {"run": "mine"})', "answers for run mine, but"),
        ("{root}/score/move", "{root}/scores", "waiting for the move scorer\n"),
        ("json.dumps(score)", 'json.dumps(score | {"checksum": -5})', "refused: checksum"),
    ],
)
def test_play_says_what_it_heard_from_your_scorer(mosquitto, old, new, words):
    start_scorer(mosquitto, old, new)
    err = mosquitto.play(EXAMPLE, "--without", "move").says(words).err
    assert "rps consume" not in err


def test_a_score_that_is_not_retained_is_pointed_out(mosquitto):
    start_scorer(mosquitto, "retain=True", "retain=False")
    err = mosquitto.play(EXAMPLE, "--without", "move").ends().err
    assert "message on score/move was not retained" in err


def test_the_example_role_gives_a_break_at_half_time(mosquitto):
    lines, tap = random_lines(100), mosquitto.tap("rps/default/state")
    role = mosquitto.rig.start(sys.executable, ROOT / "examples/half_time.py", mosquitto.url)
    play = mosquitto.play(lines, "--rate", 0.001, "--skip-to", 50)
    role.says("half-time after 50 rounds").ends()
    phases = [state["phase"] for state in tap.on("state")]
    assert "playing" in phases[phases.index("paused") :]
    mosquitto.control("rate", "max")
    assert_exact(play.result(), lines)
