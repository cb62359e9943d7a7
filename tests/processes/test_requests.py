"""A request to the web server happens now or never, and what it accepted outlasts any crash."""

import json
import resource
import signal

import psutil
import pytest
from oracle import EXAMPLE, assert_exact, random_lines, true_rows
from proxy import Proxy
from rig import Port, free_port, until
from web_client import Web

LINES = random_lines(1200)
limits_file_size = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")


def upload(web, name, lines, query="rate=max"):
    status, text = web.submit(name, lines, query)
    assert status == 202, text
    return json.loads(text)["run"]


def board_of_run(web, name, run, test):
    return web.board(name, lambda board: board["state"]["run"] == run and test(board))


def is_gone(web, name):
    return web.request("GET", f"/api/tournaments/{name}")[0] == 404


def test_a_visit_to_another_broker_loses_no_run_and_no_guide(rig, mosquitto):
    data = "--data", rig.folder / "data"
    web = Web(rig, *data, command="serve")
    runs = {name: upload(web, name, LINES, "paused=true") for name in ("absent", "other")}
    web.process.signal(signal.SIGTERM).ends(0)
    theirs = mosquitto.play(EXAMPLE, "--name", "other").result()
    visit = Web(mosquitto, *data, command="serve")
    upload(visit, "marker", EXAMPLE)
    visit.result("marker")
    assert (is_gone(visit, "absent"), visit.result("other")) == (True, theirs)
    visit.process.signal(signal.SIGTERM).ends(0)
    web.start()
    for name, run in runs.items():
        web.steer(name, "resume")
        assert_exact(result := web.result(name), LINES)
        assert result["run"] == run


def test_what_was_confirmed_just_before_a_kill_holds(rig):
    web = Web(rig, "--data", rig.folder / "data", command="serve")
    run = upload(web, "ann", LINES, "rate=5")
    web.steer("ann", "rate", 9)
    web.restart(signal.SIGKILL)
    assert board_of_run(web, "ann", run, lambda board: board["live"])["state"]["rate"] == 9
    web.steer("ann", "stop")
    web.restart(signal.SIGKILL)
    board_of_run(web, "ann", run, lambda board: board["phase"] == "stopped")
    until(lambda: web.request("DELETE", "/api/tournaments/ann")[0] == 204)
    web.restart(signal.SIGKILL)
    assert is_gone(web, "ann")


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("DELETE", "/api/tournaments/team"),
        ("POST", "/again/team"),
        ("POST", "/api/tournaments/team"),
    ],
)
def test_a_request_over_a_stalled_link_never_reaches_a_newer_run(mosquitto, method, path):
    mosquitto.consumers()
    with Proxy(mosquitto) as proxy:
        web = Web(proxy)
        old = upload(web, "team", EXAMPLE)
        board_of_run(web, "team", old, lambda board: board["result"] and not board["live"])
        proxy.quirks.stalled = True
        theirs = mosquitto.produce(LINES, "--name", "team", "--replace").result()
        query, octets = f"?run={old}&replace=true", "application/octet-stream"
        response, _ = web.exchange(method, path + query, "A Y", Content_Type=octets)
        assert (response.status, response.getheader("X-Control-Sent")) == (503, None)
        proxy.quirks.stalled = False
        board_of_run(web, "team", theirs["run"], lambda board: board["result"])
        assert web.request(method, path + query, "A Y", Content_Type=octets)[0] == 412
        web.process.signal(signal.SIGTERM).ends()
    assert mosquitto.retained("rps/team/result")["rps/team/result"]["run"] == theirs["run"]


def test_a_stalled_producer_gives_way_to_the_upload_that_took_its_name(mosquitto):
    mosquitto.consumers()
    web = Web(mosquitto)
    with Proxy(mosquitto) as proxy:
        old = proxy.produce(EXAMPLE, "--name", "team", "--paused").says("paused")
        proxy.quirks.stalled = True
        web.entry("team", lambda entry: entry["phase"] == "interrupted")
        assert web.submit("team", LINES)[0] == 412
        run = upload(web, "team", LINES, "paused=true&replace=true")
        proxy.quirks.stalled = False
        assert "has taken 'team'" in old.ends(5).err
    web.steer("team", "resume")
    assert web.result("team")["run"] == run


def test_a_result_survives_a_kill_just_after_it_was_replaced(rig):
    web = Web(rig, command="serve")
    upload(web, "ann", EXAMPLE)
    result = web.result("ann")
    run = upload(web, "ann", LINES, "paused=true&replace=true")
    for process in [*psutil.Process(web.process.popen.pid).children(), web.process]:
        process.kill()
    web.start()
    assert (
        board_of_run(web, "ann", run, lambda board: board["live"])["previous"]["run"]
        == result["run"]
    )
    assert web.rows("ann", "result=last") == true_rows(EXAMPLE)


def test_remove_and_play_again_can_be_limited_to_one_run(rig):
    web = Web(rig, command="serve")
    old = upload(web, "ann", EXAMPLE)
    web.result("ann")
    new = upload(web, "ann", LINES, "replace=true")
    result = board_of_run(web, "ann", new, lambda board: board["result"])["result"]
    assert web.request("DELETE", f"/api/tournaments/ann?run={old}")[0] == 412
    assert web.play(f"/again/ann?run={old}")[0] == 412
    assert web.result("ann") == result
    assert web.request("DELETE", f"/api/tournaments/ann?run={new}")[0] == 204


def test_an_upload_starts_a_new_run_in_place_of_an_interrupted_one(mosquitto):
    web = Web(mosquitto)
    mosquitto.consumers()
    mosquitto.produce(LINES, "--name", "ann", "--paused").says("paused").kill()
    old = web.entry("ann", lambda entry: entry["phase"] == "interrupted")["state"]["run"]
    new = upload(web, "ann", LINES)
    assert old != new == web.result("ann")["run"]


def test_play_again_refuses_a_log_that_is_shorter_than_its_guide(mosquitto):
    web = Web(mosquitto)
    play = mosquitto.play(LINES, "--name", "ann", "--paused", "--skip-to", 600)
    web.board("ann", lambda board: board["scored"] == 600)
    web.steer("ann", "stop")
    play.ends(4)
    status, text = web.play("/again/ann")
    assert (status, "upload it again" in text) == (400, True)
    assert web.entry("ann")["phase"] == "stopped"


def limit_files(process, size):
    children = f"/proc/{process.popen.pid}/task/{process.popen.pid}/children"
    with open(children) as file:
        for pid in [process.popen.pid, *map(int, file.read().split())]:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@limits_file_size
def test_a_result_that_a_full_disk_lost_is_recovered_by_playing_on(rig):
    web, lines = Web(rig, "--data", rig.folder / "data", command="serve"), random_lines(30_000)
    run = upload(web, "ann", lines, "paused=true")
    limit_files(web.process, 20_000)
    web.steer("ann", "resume")
    web.result("ann")
    until(lambda: web.get("/view")["storage_failing"])
    assert "cannot write to" in web.get("/view")["storage_notice"]
    assert web.submit("bob", EXAMPLE)[0] == 507
    assert "cannot write to" in web.process.signal(signal.SIGTERM).ends(2).err.splitlines()[-1]
    web.start()
    if not board_of_run(web, "ann", run, lambda board: board["live"] or board["result"])["result"]:
        web.post('{"action": "resume"}', "/control?name=ann")  # even that was not saved
    assert_exact(web.result("ann"), lines)
    assert is_gone(web, "bob")


@limits_file_size
def test_a_remove_on_a_full_disk_leaves_the_file_whole(rig):
    web, guides = Web(rig, command="serve"), {name: random_lines(30_000) for name in "abc"}
    for name, lines in guides.items():
        upload(web, name, lines, "paused=true")
        web.steer(name, "stop")
    web.restart(signal.SIGTERM)
    limit_files(web.process, 20_000)
    assert web.request("DELETE", "/api/tournaments/b")[0] == 507
    web.restart(signal.SIGKILL)
    assert [each["name"] for each in web.get("/api/tournaments")] == list(guides)
    assert web.play("/again/b")[0] == 202
    assert_exact(web.result("b"), guides["b"])


@limits_file_size
def test_the_scoreboard_says_when_a_separate_broker_cannot_save(rig):
    broker = Port(rig, free_port())
    process = rig.rps("broker", "--port", broker.port).says("the broker is at")
    web, everything = Web(broker), broker.tap("#")
    limit_files(process, 20_000)
    broker.publish("large", "x" * 100_000, "-r")
    until(lambda: "broker.sqlite3" in web.get("/view")["storage_notice"])
    assert web.submit("ann", EXAMPLE)[0] == 507
    limit_files(process, resource.RLIM_INFINITY)
    until(lambda: not web.get("/view")["storage_failing"])
    assert [topic for _, topic, _ in everything.rows()] == ["large"]
