"""A request to the web server is recorded, and then carried out whatever happens in between."""

import json
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from oracle import EXAMPLE, assert_exact, random_lines
from proxy import Proxy
from rig import until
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


def test_a_kill_during_an_upload_leaves_a_run_that_plays(rig, mosquitto):
    mosquitto.consumers()
    with Proxy(mosquitto, stalls_after="rps/ann/state") as proxy, ThreadPoolExecutor() as pool:
        web = Web(proxy, "--data", rig.folder / "data")
        pool.submit(web.submit, "ann", LINES)
        until(lambda: proxy.quirks.stalled)
        web.process.kill()
        proxy.quirks.stalled = False
        web.start()
        assert_exact(web.result("ann"), LINES)


@pytest.mark.parametrize("is_cut", [False, True])
@pytest.mark.parametrize("method", ["DELETE", "POST"])
def test_a_request_that_is_not_confirmed_is_finished_later(mosquitto, method, is_cut):
    mosquitto.consumers()
    with Proxy(mosquitto) as proxy:
        web = Web(proxy)
        first = upload(web, "ann", LINES)
        board_of_run(web, "ann", first, lambda board: board["result"] and not board["live"])
        proxy.quirks.stalls_after = "rps/ann/state" if method == "DELETE" else "rps/ann/previous"
        path = "/api/tournaments/ann" if method == "DELETE" else "/again/ann"
        response, text = web.exchange(method, path, Content_Type="application/octet-stream")
        assert (response.status, response.getheader("X-Control-Sent")) == (503, "true")
        assert ("recorded" in text, "login" in text) == (True, False)
        if is_cut:
            proxy.cut()
        proxy.quirks.stalled = False
        if method == "DELETE":
            until(lambda: is_gone(web, "ann") and web.get("/api/tournaments") == [])
            until(lambda: mosquitto.retained("rps/ann/#") == {})
        else:
            board = web.board("ann", lambda board: board["result"] and board["previous"])
            assert_exact(board["result"], LINES)
            assert board["previous"]["run"] == first


def test_remove_and_play_again_can_be_limited_to_one_run(rig):
    web = Web(rig, command="serve")
    old = upload(web, "ann", EXAMPLE)
    web.result("ann")
    new = upload(web, "ann", LINES)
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
