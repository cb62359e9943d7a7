"""The broker keeps results, the folder keeps guides, and an answer means saved."""

import json
import os
import resource
import signal

import psutil
import pytest
from oracle import EXAMPLE, assert_exact, random_lines
from proxy import Proxy
from rig import Port, free_port, until
from web_client import Web

LINES = random_lines(1200)
limits_file_size = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")


def finish(web, name, lines, query="rate=max"):
    status, text = web.submit(name, lines, query)
    assert status == 202, text
    run = json.loads(text)["run"]
    return web.board(name, lambda board: board["run"] == run and board["result"])["result"]


def listed(web, count):
    """Wait until the standings page lists that many guides, and return them."""

    def guides():
        return web.get("/view?standings")["listed"]

    until(lambda: len(guides()) == count, guides)
    return guides()


def names(web):
    return [entry["name"] for entry in web.get("/api/tournaments")]


def restart_empty(mosquitto):
    mosquitto.process.kill()
    mosquitto.start()


def serve(rig):
    """`rps serve` with its default folder, and its broker."""
    broker = Port(rig, free_port())
    return Web(rig, "--mqtt-port", broker.port, command="serve"), broker


def kill_9(web):
    """Kill the server with its broker and its scorers, so that none can save."""
    children = psutil.Process(web.process.popen.pid).children()
    os.killpg(web.process.popen.pid, signal.SIGKILL)
    web.process.popen.wait()
    until(lambda: not any(each.is_running() and each.status() != "zombie" for each in children))


@pytest.mark.parametrize("is_still_playing", [False, True])
def test_an_upload_that_a_shell_replaced_does_not_come_back(mosquitto, is_still_playing):
    web = Web(mosquitto, command="serve")
    finish(web, "ann", EXAMPLE)
    shell = mosquitto.produce(LINES, "--name", "ann", "--replace", "--paused").says("paused")
    if not is_still_playing:
        mosquitto.control("resume", "--name", "ann")
        web.entry("ann", lambda entry: entry["result"])
        shell.result()
    restart_empty(mosquitto)
    tap = mosquitto.tap("rps/ann/totals")
    web.process.says("connected to the broker")
    if is_still_playing:
        mosquitto.control("resume", "--name", "ann", "--timeout", 30)
        assert_exact(shell.result(), LINES)
    finish(web, "later", EXAMPLE)  # by now the server would have played it
    assert {each["rounds"] for each in tap.on("totals", "ann")} <= {1200}
    assert listed(web, 0) == []


@pytest.mark.parametrize("keeps_running", [True, False])
def test_what_a_broker_has_lost_is_listed_to_play_or_remove(mosquitto, keeps_running):
    web = Web(mosquitto, command="serve")
    results = {name: finish(web, name, LINES[:size]) for name, size in (("ann", 700), ("bob", 5))}
    if not keeps_running:
        web.process.signal(signal.SIGTERM).ends()
    restart_empty(mosquitto)
    if not keeps_running:
        web.start()
    ann, bob = listed(web, 2)
    assert [(each["name"], each["rounds"]) for each in (ann, bob)] == [("ann", 700), ("bob", 5)]
    assert web.process.says("no run of 2 kept guides").err.count("no run of") == 1
    assert (names(web), web.submit("ann", EXAMPLE)[0]) == ([], 412)

    assert web.play(f"/listed/ann/{ann['run']}")[0] == 202
    assert web.result("ann")["move"] == results["ann"]["move"]
    assert web.result("ann")["run"] != results["ann"]["run"]
    theirs = mosquitto.produce(EXAMPLE, "--name", "bob").result()
    assert web.result("bob")["run"] == theirs["run"]
    assert web.play(f"/listed/bob/{bob['run']}")[0] == 412
    assert web.request("DELETE", f"/listed/bob/{bob['run']}")[0] == 204
    assert web.request("DELETE", f"/listed/bob/{bob['run']}")[0] == 404
    assert (listed(web, 0), web.result("bob")["run"]) == ([], theirs["run"])


def test_a_tournament_that_was_cleared_under_rps_broker_stays_away(rig):
    web, broker = serve(rig)
    finish(web, "ann", EXAMPLE)
    web.process.signal(signal.SIGTERM).ends()
    alone = rig.rps("broker", "--port", broker.port).says("the broker is at")
    broker.control("clear", "--name", "ann")
    alone.signal(signal.SIGTERM).ends()
    web.start()
    assert ([each["name"] for each in listed(web, 1)], names(web)) == (["ann"], [])


def test_a_tournament_that_was_removed_through_another_address_stays_away(rig, mosquitto):
    mosquitto.consumers()
    by_name = Port(rig, mosquitto.port)
    by_name.url = f"mqtt://localhost:{mosquitto.port}"
    web = Web(by_name, "--data", rig.folder / "data")
    finish(web, "ann", EXAMPLE)
    web.process.signal(signal.SIGTERM).ends()
    by_address = Web(mosquitto, "--data", rig.folder / "data")
    assert by_address.request("DELETE", "/api/tournaments/ann")[0] == 204
    by_address.process.signal(signal.SIGTERM).ends()
    web.start()
    finish(web, "later", EXAMPLE)
    assert (names(web), listed(web, 0)) == (["later"], [])


def test_a_remove_that_was_not_confirmed_but_arrived_is_not_undone(mosquitto):
    mosquitto.consumers()
    with Proxy(mosquitto) as proxy:
        web = Web(proxy)
        finish(web, "ann", EXAMPLE)
        proxy.quirks.stalls_after = "rps/ann/control"  # the last topic that a Remove clears
        response, _ = web.exchange("DELETE", "/api/tournaments/ann")
        assert (response.status, response.getheader("X-Control-Sent")) == (503, "true")
        proxy.quirks.stalled = False
        proxy.cut()
        web.process.says("connected to the broker")
        finish(web, "later", EXAMPLE)
        assert names(web) == ["later"]


def test_a_waiting_server_puts_nothing_on_the_broker_of_rps_play(rig, mosquitto):
    web = Web(mosquitto)
    mosquitto.consumers()
    finish(web, "default", EXAMPLE)
    mosquitto.process.kill()
    play = rig.rps("play", rig.guide(LINES), "--json", "--paused", "--mqtt-port", mosquitto.port)
    [guide] = listed(web, 1)
    mosquitto.control("resume")
    assert_exact(play.result(), LINES)
    assert guide["rounds"] == 3


def test_what_was_answered_survives_kill_9(rig):
    web, broker = serve(rig)
    result = broker.produce(LINES, "--name", "shell").result()
    kill_9(web)
    web.start()
    assert web.result("shell") == result

    assert web.request("DELETE", "/api/tournaments/shell")[0] == 204
    kill_9(web)
    web.start()
    assert names(web) == []

    run = json.loads(web.submit("ann", LINES, "paused=true")[1])["run"]
    kill_9(web)
    web.start()
    assert web.entry("ann", lambda entry: entry["live"])["state"]["run"] == run

    broker.control("stop", "--name", "ann")
    kill_9(web)
    web.start()
    assert web.entry("ann")["phase"] == "stopped"

    broker.control("clear", "--name", "ann")
    kill_9(web)
    web.start()
    assert names(web) == []


@limits_file_size
def test_while_saving_fails_play_goes_on_and_every_answer_says_so(rig):
    web, broker = serve(rig)
    finish(web, "ann", LINES)
    web.submit("paused", LINES, "paused=true")
    web.limit_files(1)

    producer = broker.produce(EXAMPLE, "--name", "shell").ends(2)
    assert_exact(json.loads(producer.out), EXAMPLE)
    assert "the run has finished, but that is not saved: cannot write to broker" in producer.err
    assert (
        "the producer has obeyed, but"
        in broker.rps("control", "step", "--name", "paused").ends(2).err
    )

    def answer(method, path, body=None, kind="application/octet-stream"):
        response, text = web.exchange(method, path, body, Content_Type=kind)
        return response.status, response.getheader("X-Control-Sent"), text.partition(",")[0]

    step = "POST", "/control?name=paused", '{"action": "step"}', "application/json"
    assert answer(*step) == (507, "true", "the control was obeyed")
    assert answer("POST", "/api/tournaments/bob", "A Y") == (507, None, "the guide was not played")
    assert answer("DELETE", "/api/tournaments/ann") == (507, "true", "'ann' is removed")

    web.limit_files(resource.RLIM_INFINITY)
    until(lambda: not web.get("/view")["storage_failing"])
    kill_9(web)
    web.start()
    assert names(web) == ["shell", "paused"]
