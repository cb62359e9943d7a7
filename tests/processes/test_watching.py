"""`rps control`, `rps watch` in a pipe, and the Python API."""

import asyncio
import json
import sys

import pytest
from oracle import EXAMPLE, assert_exact, random_lines, running
from proxy import Proxy
from rig import PATIENCE, ROOT, free_port

from rps_core.errors import BadInput, NoConnection
from rps_core.protocol.messages import Control
from rps_live import Connection, Result, Score, State, Subscriber

LINES = random_lines(1000)


def test_each_control_confirms_its_effect(broker):
    broker.consumers()
    producer = broker.produce(LINES, "--paused", "--rate", 0.01).says("paused")
    assert broker.control("step").out == "default: paused at round 1 of 1000, 0.01 rounds/s\n"
    assert "paused at round 700 of" in broker.control("skip-to", 700).out
    assert broker.retained()["rps/default/score/move"]["total"] == running(LINES, "move")[700][0]
    assert "cannot skip back" in broker.rps("control", "skip-to", 5).ends(2).err
    assert "playing at round 700" in broker.control("resume").out
    assert broker.control("pause", "--json").result()["phase"] == "paused"
    assert "full speed" in broker.control("rate", "max").out
    assert "still playing" in broker.rps("control", "clear").ends(5).err
    assert "stopped at round 700" in broker.control("stop").out
    assert "stopped by a control after 700 of 1,000 rounds" in producer.ends(4).err
    assert "nothing is playing" in broker.rps("control", "resume").ends(4).err


def test_any_client_can_control_but_not_with_a_stored_message(rig, broker):
    broker.publish("rps/default/control", '{"action": "stop"}', "-r")
    play = broker.rps("play", rig.guide(LINES), "--paused", "--rate", 1, "--json").says("paused")
    broker.publish("rps/default/control", '{"action": "rate", "value": "max"}', "-q", 0)
    broker.publish("rps/default/control", '{"action": "resume"}', "-q", 0)
    assert_exact(play.result(), LINES)


def test_clear_removes_one_tournaments_retained_messages(rig, broker):
    for name in ("default", "other"):
        broker.rps("play", rig.guide(EXAMPLE), "--name", name).ends()
    broker.publish("rps/default/control", '{"action": "stop"}', "-r")
    other = broker.retained("rps/other/#")
    assert "cleared 10 retained messages" in broker.control("clear").out
    assert broker.retained() == other
    assert broker.control("clear", "--json").result() == {"cleared": 0}


def test_watch_prints_json_lines_until_the_end(rig, mosquitto):
    play = mosquitto.rps("play", rig.guide(EXAMPLE), "--paused", "--rate", 20, "--json")
    watch = mosquitto.rps("watch", "--json", "--exit").says('"round":0')
    mosquitto.control("resume")
    updates = [json.loads(line) for line in watch.ends().out.splitlines()]
    moves = [each["total"] for each in updates if each.get("interpretation") == "move"]
    assert moves == [0, 8, 9, 15]
    assert updates[-1] == {"type": "result", **play.result()}


def test_a_late_watcher_sees_the_state_and_the_result_at_once(rig, mosquitto):
    mosquitto.rps("play", rig.guide(EXAMPLE)).ends()
    lines = mosquitto.rps("watch", "--exit").ends().out.splitlines()
    assert "finished, 3 of 3 rounds" in lines[0]
    assert lines[1] == (
        "move    round 3: you 15, opponent 15 (1 won, 1 drawn, 1 lost); "
        "scissors against scissors, draw, +6"
    )
    assert lines[5].split() == ["outcome", "12", "15", "1", "1", "1", "opponent"]


def test_watch_exits_4_unless_the_tournament_finished(rig, mosquitto):
    assert "nothing is playing" in mosquitto.rps("watch", "--exit", "--timeout", 2).ends(4).err
    mosquitto.rps("play", rig.guide(EXAMPLE), "--paused")
    watch = mosquitto.rps("watch", "--exit").says("paused")
    mosquitto.control("stop")
    assert "stopped" in watch.ends(4).err


def test_a_watcher_whose_last_messages_are_dropped_still_gets_the_result(rig, mosquitto):
    losing = [True]

    def lose_the_end(packet):
        return None if losing and (b"/result" in packet or b'"finished"' in packet) else packet

    with Proxy(mosquitto, lose_the_end) as proxy:
        play = mosquitto.rps("play", rig.guide(EXAMPLE), "--paused", "--json")
        watch = proxy.rps("watch", "--json", "--exit").says("paused")
        mosquitto.control("resume")
        result = play.result()
        losing.clear()
        assert json.loads(watch.ends().out.splitlines()[-1]) == {"type": "result", **result}


def test_the_example_program(rig, mosquitto):
    follow = rig.start(sys.executable, ROOT / "examples/follow.py", mosquitto.url)
    mosquitto.rps("play", rig.guide(EXAMPLE), "--rate", 20).ends()
    assert follow.ends().out.endswith("result 15 12\n")
    assert "move 3 15\n" in follow.out


async def test_the_subscriber_reconnects_and_never_goes_back(rig, mosquitto):
    play = mosquitto.rps("play", rig.guide(LINES), "--rate", 50, "--json")
    connections, rounds = [], []
    async with asyncio.timeout(PATIENCE), Subscriber(mosquitto.url) as tournament:
        async for update in tournament:
            if isinstance(update, Result):
                break
            if isinstance(update, Connection) and connections[-1:] != [update.up]:
                connections.append(update.up)
                if not update.up:
                    mosquitto.start()
            if isinstance(update, Score) and update.interpretation == "move":
                rounds.append(update.round)
                if len(rounds) == 5:
                    mosquitto.process.kill()
            if isinstance(update, State) and len(connections) == 3 and update.rate != "max":
                tournament.send(Control(action="rate", value="max"))
    assert connections == [True, False, True]
    assert rounds == sorted(set(rounds))
    assert update.model_dump() == play.result()


async def test_a_timeout_around_the_subscriber_does_not_end_it(rig, mosquitto):
    async with Subscriber(mosquitto.url) as tournament:
        updates = aiter(tournament)
        assert (await anext(updates)).up
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(updates), 0.05)
        mosquitto.rps("play", rig.guide(EXAMPLE))
        assert (await asyncio.wait_for(anext(updates), PATIENCE)).run


@pytest.mark.parametrize("then", ["leaves", "waits without reading"])
async def test_a_control_sent_right_after_opening_arrives(mosquitto, then):
    tap = mosquitto.tap()
    async with Subscriber(mosquitto.url, timeout=None) as tournament:
        for action in ("pause", "step"):
            tournament.send(Control(action=action))
        if then != "leaves":
            await asyncio.to_thread(tap.sees, "control")
    tap.sees("control", lambda control: control["action"] == "step")
    assert [each["action"] for each in tap.on("control")] == ["pause", "step"]


async def test_a_control_that_cannot_be_sent_raises():
    tournament = Subscriber(f"mqtt://127.0.0.1:{free_port()}", timeout=0.2)
    with pytest.raises(BadInput, match="only inside"):
        tournament.send(Control(action="stop"))
    with pytest.raises(NoConnection, match=r"could not send 'stop': .*Connection refused"):
        async with tournament:
            tournament.send(Control(action="stop"))
