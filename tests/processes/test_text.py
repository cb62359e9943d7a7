"""The whole text of each table and line that the commands print."""

import json
import re

import pytest
from oracle import EXAMPLE

from rps_cli.summary import summary
from rps_live import Result

TOTALS = """\
3 rounds  total  opponent  wins  draws  losses    winner
move         15        15     1      1       1      draw
outcome      12        15     1      1       1  opponent
"""
WITH_DELIVERY = f"""\
{TOTALS}
delivery  resent  duplicates  p50 latency  p99 latency  QoS
move           0           0       N.N ms       N.N ms    1
outcome        0           0       N.N ms       N.N ms    1
N rounds/s over N s
"""
HEADER = (
    "round,opponent,advice,move_total,outcome_total,"
    "move_shape,move_result,move_points,move_opponent_total,"
    "outcome_shape,outcome_result,outcome_points,outcome_opponent_total,rounds\n"
)
ROWS = [
    "1,A,Y,8,4,paper,win,8,1,rock,draw,4,4,3\n",
    "2,B,X,9,5,rock,loss,1,9,rock,loss,1,12,3\n",
    "3,C,Z,15,12,scissors,draw,6,15,rock,win,7,15,3\n",
]
LAST_SCORES = {
    "move": "move    round 3: you 15, opponent 15 (1 won, 1 drawn, 1 lost); "
    "scissors against scissors, draw, +6\n",
    "outcome": "outcome round 3: you 12, opponent 15 (1 won, 1 drawn, 1 lost); "
    "rock against scissors, win, +7\n",
}
VARYING = {
    r"\br[0-9a-f]{12}\b": "RUN",
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d": "YYYY-MM-DD hh:mm:ss",
    r"[ \d]{6}\.\d ms": "     N.N ms",
    r"[\d,.]+ rounds/s over \d+\.\d\d s": "N rounds/s over N s",
}


def steady(text):
    """The text with ids and times masked, and with its columns where they were."""
    for pattern, mask in VARYING.items():
        text = re.sub(pattern, mask, text)
    return text


def test_what_score_prints(rig):
    guide = rig.guide(EXAMPLE)
    assert rig.rps("score", guide).ends().out == TOTALS
    assert rig.rps("score", guide, "--rounds").ends().out == HEADER + "".join(ROWS)


def test_delivery_is_shown_with_qos_or_after_a_resend(rig, mosquitto):
    play = mosquitto.rps("play", rig.guide(EXAMPLE), "--qos", 1, "--rate", 20)
    assert steady(play.ends().out) == WITH_DELIVERY
    result = mosquitto.retained()["rps/default/result"]
    result["delivery"]["outcome"]["resent"] = 2
    del result["seal"]
    assert re.search(r"\noutcome +2 +0 ", summary(Result.model_validate_json(json.dumps(result))))


@pytest.mark.parametrize("name", ["default", "ann"])
def test_what_each_role_and_reader_prints(rig, mosquitto, name):
    def run(*arguments):
        return steady(mosquitto.rps(*arguments, "--name", name).ends().out)

    scorers = {each: mosquitto.consumer(each, "--qos", 1).says("serving") for each in LAST_SCORES}
    reporter = mosquitto.consumer("reporter").says("serving")
    tap = mosquitto.tap()
    pace = "--paused", "--rate", 1
    producer = mosquitto.rps("produce", rig.guide(EXAMPLE), "--name", name, *pace)
    tap.sees("state", lambda state: state["phase"] == "paused" and not state["waiting_for"], name)
    assert run("control", "pause") == f"{name}: paused at round 0 of 3, 1 round/s\n"
    run("control", "resume")

    assert producer.ends().out == TOTALS
    assert steady(reporter.says("outcome").out) == f"{name}: run RUN\n{TOTALS}"
    for interpretation, scorer in scorers.items():
        assert scorer.says("round 3").out == f"{name}: {LAST_SCORES[interpretation]}"
    assert run("rounds") == f"run,{HEADER}" + "".join(f"RUN,{row}" for row in ROWS)
    watched = run("watch", "--exit")
    assert watched.endswith(TOTALS)
    assert sorted(watched.removesuffix(TOTALS).splitlines(keepends=True)) == [
        *LAST_SCORES.values(),
        "run RUN: finished, 3 of 3 rounds scored\n",
    ]


def test_what_standings_prints(mosquitto):
    def standings():
        return steady(mosquitto.rps("standings").ends().out).splitlines()

    mosquitto.consumers()
    mosquitto.produce(EXAMPLE).result()
    assert standings() == [
        "name     rank     phase  rounds  move  outcome  sum             finished",
        "default     1  finished       3    15       12   27  YYYY-MM-DD hh:mm:ss",
    ]

    mosquitto.produce(EXAMPLE * 2, "--name", "ann").result()
    tap = mosquitto.tap()
    for name in ("ann", "bob"):
        mosquitto.produce(EXAMPLE, "--name", name, "--paused", "--skip-to", 2, "--replace")
        tap.sees("state", lambda state: state["scored"] == 2, name)
    assert standings() == [
        "name     rank     phase  rounds  move  outcome  sum             finished"
        "  points/round  current run",
        "ann         1    paused       6    30       24   54  YYYY-MM-DD hh:mm:ss"
        "          9.00          2/3",
        "default     2  finished       3    15       12   27  YYYY-MM-DD hh:mm:ss          9.00",
        "bob         -    paused     2/3     9        5    -                    -",
    ]
