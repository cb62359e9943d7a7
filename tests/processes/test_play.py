"""Whole tournaments through the `rps` command, seen as users and outside subscribers see them."""

import json
import os
import re
import signal
import subprocess
import sys

import psutil
import pytest
from oracle import EXAMPLE, POINTS, assert_exact, random_lines, row, running, true_rows
from rig import ROOT, RPS, Port, free_port, is_listening, need, until

LINES = random_lines(2500)


def embedded_port(play):
    return int(re.search(r"broker at mqtt://127.0.0.1:(\d+)", play.says("a broker at").err)[1])


def test_the_example_on_the_embedded_broker(rig):
    play = rig.rps("play", rig.guide(EXAMPLE)).ends()
    rows = [line.split() for line in play.out.splitlines()]
    assert rows == [
        ["3", "rounds", "total", "opponent", "wins", "draws", "losses", "winner"],
        ["move", "15", "15", "1", "1", "1", "draw"],
        ["outcome", "12", "15", "1", "1", "1", "opponent"],
    ]
    assert "mosquitto_sub" not in play.err


@pytest.mark.parametrize("lasting", ["--rate=0.5", "--paused", "--loop", "--without=move"])
def test_a_run_that_lasts_says_how_to_subscribe(rig, lasting):
    play = rig.rps("play", rig.guide(EXAMPLE), "--mqtt-port", port := free_port(), lasting)
    play.says(f"\nmosquitto_sub -h 127.0.0.1 -p {port} -v -t 'rps/default/totals'\n")


def test_a_generated_guide_from_a_pipe(rig):
    generate = rig.rps("generate", "--rounds", 2500, "--seed", 19, stdout=subprocess.PIPE)
    with generate.popen.stdout as pipe:
        result = rig.rps("play", "-", "--json", stdin=pipe).result()
    assert_exact(result, (ROOT / "examples/guide.txt").read_text().splitlines())


def test_the_embedded_broker_moves_off_a_taken_port(rig):
    first = rig.rps("play", rig.guide(EXAMPLE), "--paused")
    taken = embedded_port(first)
    second = rig.rps("play", rig.guide(EXAMPLE), "--json")
    assert_exact(second.result(), EXAMPLE)
    assert embedded_port(second) != taken


def test_play_in_one_process_where_it_cannot_fork(rig):
    pretend = (
        "import rps_cli.children as c, types; c.sys = types.SimpleNamespace(platform='darwin')"
    )
    main = [sys.executable, "-c", f"{pretend}; from rps_cli.main import main; main()"]
    assert_exact(rig.start(*main, "play", rig.guide(LINES), "--json").result(), LINES)


@pytest.mark.skipif(sys.platform != "linux", reason="play forks only on Linux")
def test_play_exits_with_4_if_one_of_its_processes_dies(rig):
    play = rig.rps("play", rig.guide(LINES), "--paused").says("paused")
    children = psutil.Process(play.popen.pid).children()
    children[-1].kill()
    assert "died" in play.ends(4).err


def with_process_limit(limit):
    """The start of a command line. Root has no such limit, so root runs it as an unused user id."""
    command = [need("util-linux", "prlimit"), f"--nproc={limit}", RPS]
    if os.geteuid() != 0:
        return command
    can_read = [f"--{kind}-caps=+dac_override" for kind in ("inh", "ambient")]
    return [need("util-linux", "setpriv"), f"--reuid={40_000 + free_port()}", *can_read, *command]


@pytest.mark.skipif(sys.platform != "linux", reason="play forks only on Linux")
@pytest.mark.parametrize("command", ["play GUIDE", "serve --port 0 --no-data"])
def test_a_process_limit_gives_one_line(rig, command):
    """As root, the limits fail the first fork, a later fork, and a thread."""
    arguments = command.replace("GUIDE", str(rig.guide(EXAMPLE))).split()
    limited = [rig.start(*with_process_limit(limit), *arguments) for limit in (1, 3, 5)]
    for process in limited:
        lines = process.ends(2).err.splitlines()
        assert "check the limit on processes" in lines[-1]
        assert sum("cannot" in line for line in lines) == 1
        with pytest.raises(ProcessLookupError):
            os.killpg(process.popen.pid, 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_serve_stops_its_broker_last_so_that_all_is_saved(rig, number):
    data = rig.folder / "data"
    serve = rig.rps("serve", "--port", 0, env={"RPS_DATA": str(data)}).says("serving")
    result = Port(rig, embedded_port(serve)).produce(EXAMPLE).result()
    os.killpg(serve.popen.pid, number)  # as a terminal does, to the children as well
    serve.ends(0)
    broker = Port(rig, free_port())
    rig.rps("broker", "--port", broker.port, "--data", data).says("the broker is at")
    assert broker.retained()["rps/default/result"] == result


def test_a_bare_watch_names_the_live_tournaments(mosquitto):
    mosquitto.play(EXAMPLE, "--name", "over").result()
    for name in ("cup", "league"):
        mosquitto.produce(EXAMPLE, "--name", name, "--paused")
    watch = mosquitto.rps("watch").says("live now: cup, league; follow one with rps watch --name")
    assert "over" not in watch.err
    assert watch.signal(signal.SIGINT).ends(0).out == ""


def test_a_real_sized_guide_on_stock_mosquitto_needs_no_resend(rig, mosquitto):
    result = mosquitto.rps("play", rig.guide(LINES), "--json").result()
    assert_exact(result, LINES)
    assert result["delivery"]["move"]["resent"] == result["delivery"]["outcome"]["resent"] == 0
    assert 0 < result["delivery"]["move"]["p50_ms"] <= result["delivery"]["move"]["p99_ms"]


def test_separate_roles_play_two_runs_under_one_name(broker):
    roles = broker.consumers()
    first = broker.produce(LINES).result()
    second = broker.produce(EXAMPLE, "--replace").result()
    assert_exact(first, LINES)
    assert_exact(second, EXAMPLE)
    assert first["run"] != second["run"]
    assert broker.retained()["rps/default/result"] == second
    roles["reporter"].says(second["run"])
    roles["move"].says("round 3: you 15, opponent 15")


def test_what_an_outside_subscriber_sees(rig, broker):
    lines, tap = LINES[:100], broker.tap()
    result = broker.rps("play", rig.guide(lines), "--rate", 50, "--json").result()
    tap.sees("result")
    rounds = [(each["round"], f"{each['opponent']} {each['advice']}") for each in tap.on("rounds")]
    assert rounds == list(enumerate(lines, 1))
    for interpretation in POINTS:
        scores = {(each["round"], row(each)) for each in tap.on(f"score/{interpretation}")}
        assert scores == set(enumerate(running(lines, interpretation)))
    retained = broker.retained()
    assert retained["rps/default/result"] == result
    assert retained["rps/default/state"]["phase"] == "finished"


def test_qos_and_run_options_and_a_guide_of_one_round(rig, mosquitto):
    for role in (["move", "--qos", 0], ["outcome", "--qos", 1], ["reporter"]):
        mosquitto.consumer(*role)
    delivery = mosquitto.produce(["A Y"]).result()["delivery"]
    assert (delivery["move"]["qos"], delivery["outcome"]["qos"]) == (0, 1)
    run = mosquitto.retained()["rps/default/result"]["run"]
    same, other = (mosquitto.rps("rounds", "--from", 2, "--run", each) for each in (run, "older"))
    watch = mosquitto.rps("watch", "--exit")
    assert same.rows() == []
    assert other.rows() == true_rows(["A Y"])
    assert "1 of 1 round scored" in watch.ends().out
    assert "1 rounds" not in watch.out


def test_options_come_from_variables(rig, mosquitto):
    variables = {
        "RPS_BROKER": mosquitto.url,
        "RPS_NAME": "cup",
        "RPS_PREFIX": "a/b",
        "RPS_JSON": "1",
    }
    result = rig.rps("play", rig.guide(EXAMPLE), env=variables).result()
    assert mosquitto.retained("a/#")["a/b/cup/result"] == result


def test_a_named_consumer_serves_only_its_tournament(mosquitto):
    for title in ("move", "outcome", "reporter"):
        mosquitto.consumer(title, "--name", "cup")
    assert_exact(mosquitto.produce(EXAMPLE, "--name", "cup").result(), EXAMPLE)
    other = mosquitto.produce(EXAMPLE, "--timeout", 3).ends(4)
    assert "rps: waiting for the move scorer (rps consume move) and the outcome scorer" in other.err
    assert "gave up after 3 s" in other.err
    assert other.out == ""


def test_a_bad_guide_publishes_nothing(mosquitto):
    tap = mosquitto.tap()
    assert "line 2501" in mosquitto.produce([*LINES, "A W"]).ends(2).err
    assert mosquitto.retained() == {}
    assert tap.rows() == []


def test_loop_prints_a_result_for_each_run(rig):
    play = rig.rps("play", rig.guide(EXAMPLE), "--loop", "--json")
    until(lambda: play.out.count("\n") >= 2)
    results = [json.loads(line) for line in play.signal(signal.SIGINT).ends(130).out.splitlines()]
    assert results[0]["run"] != results[1]["run"]
    assert_exact(results[1], EXAMPLE)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_play_and_leaves_nothing_behind(rig, number):
    play = rig.rps("play", rig.guide(LINES), "--rate", 20)
    port = embedded_port(play)
    Port(rig, port).tap().sees_round(1)
    play.signal(number).ends(-number if number == signal.SIGKILL else 128 + number)
    assert play.out == ""
    if number == signal.SIGKILL:
        until(lambda: not is_listening(port))
    else:
        with pytest.raises(ProcessLookupError):
            os.killpg(play.popen.pid, 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_each_role_and_it_shows_as_offline(broker, number):
    roles, tap = broker.consumers(), broker.tap()
    producer = broker.produce(LINES, "--rate", 20)
    viewers = [broker.rps("watch").says("round"), broker.rps("web", "--port", 0).says("serving")]
    assert tap.sees("status/move", name="@all")["status"] == "online"
    producer.signal(number).ends(128 + number)
    for process in [*roles.values(), *viewers]:
        process.signal(number).ends(0)
    retained = broker.retained()
    assert retained["rps/default/state"]["phase"] == "stopped"
    assert [each["status"] for topic, each in retained.items() if "status" in topic] == [
        "offline"
    ] * 4
    broker.process.signal(number).ends(0)


def test_a_subscriber_gets_only_the_topics_that_it_asked_for(broker):
    broker.publish("other/topic", "{}", "-r")
    broker.publish("mine/topic", "{}", "-r")
    broker.tap("other/#")
    assert broker.retained("mine/#") == {"mine/topic": {}}


def test_a_publisher_that_leaves_at_once_loses_nothing(broker):
    tap = broker.tap()
    for qos in (0, 1):
        broker.publish_burst(f"rps/default/{qos}", map(str, range(200)), qos)
        tap.sees(str(qos), lambda number: number == 199)
        assert tap.on(str(qos)) == list(range(200))
