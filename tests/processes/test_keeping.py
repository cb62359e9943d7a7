"""What the web server keeps: guides, last results, and its unfinished runs."""

import json
import resource
import signal
import sqlite3
from contextlib import closing

import pytest
from oracle import EXAMPLE, assert_exact, brief, random_lines, running, true_rows
from rig import ROOT
from web_client import Web

LINES = random_lines(1200)


def start(web, name, lines, query="rate=max"):
    """Upload a guide, and return its run."""
    status, text = web.submit(name, lines, query)
    assert status == 202, text
    return json.loads(text)["run"]


def finish(web, name, lines, run):
    web.steer(name, "skip-to", len(lines))
    result = web.result(name)
    assert_exact(result, lines)
    assert (result["run"], web.rows(name)) == (run, true_rows(lines))


def query(path, statement):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchall()


def test_results_and_unfinished_runs_survive_sigterm_and_sigkill(rig):
    web = Web(rig, "--data", rig.folder / "data", command="serve")
    assert web.get("/view")["storage_notice"] == ""
    start(web, "done", EXAMPLE)
    result = web.result("done")
    runs = {name: start(web, name, LINES, "rate=20") for name in ("playing", "paused", "stopped")}
    web.steer("playing", "rate", 7)
    web.steer("paused", "pause")
    web.steer("stopped", "stop")
    for number in (signal.SIGTERM, signal.SIGKILL):
        runs[number.name] = start(web, number.name, LINES, "rate=3&paused=true")
        web.restart(number)
        for name, pace in {
            "playing": ("playing", 7),
            "paused": ("paused", 20),
            number.name: ("paused", 3),
        }.items():
            web.board(name, lambda board: board["live"] and board["phase"] != "waiting")
            state = web.entry(name)["state"]
            assert (state["run"], (state["phase"], state["rate"])) == (runs[name], pace)
        assert (web.result("done"), web.rows("done")) == (result, true_rows(EXAMPLE))
        assert web.entry("stopped")["phase"] == "stopped"
    assert web.play("/again/stopped")[0] == 202
    assert_exact(web.result("stopped"), LINES)
    for name in ("playing", "paused", "SIGTERM", "SIGKILL"):
        finish(web, name, LINES, runs[name])


def test_a_run_is_resumed_only_if_it_is_still_unfinished_and_silent(rig, mosquitto):
    web = Web(mosquitto, "--data", rig.folder / "data")
    mosquitto.consumers()
    names = "mine", "replaced", "taken", "cleared"
    runs = {name: start(web, name, LINES, "paused=true") for name in names}
    web.process.signal(signal.SIGTERM).ends(0)
    replacing = mosquitto.produce(EXAMPLE, "--name", "replaced", "--paused", "--replace")
    taking = mosquitto.produce(LINES, "--name", "taken", "--paused")
    mosquitto.control("clear", "--name", "cleared")
    replacing.says("paused").kill()
    taking.says("paused")
    before = mosquitto.retained()
    web.start()
    finish(web, "mine", LINES, runs["mine"])
    assert web.entry("replaced")["phase"] == "interrupted"
    assert web.request("GET", "/api/tournaments/cleared")[0] == 404
    for name in ("replaced", "taken"):
        assert web.entry(name)["state"]["producer"] == before[f"rps/{name}/state"]["producer"]
    assert taking.popen.poll() is None


def test_a_result_keeps_its_place_chart_and_rounds_until_it_is_removed(rig, mosquitto):
    web = Web(mosquitto)
    mosquitto.consumers()
    start(web, "ann", LINES)
    start(web, "bob", EXAMPLE)
    first, _ = web.result("ann"), web.result("bob")
    for route in ("api/tournaments", "again"):
        assert web.play(f"/{route}/ann", "A Y", If_None_Match="*")[0] == 412
    for route in ("again", "again", "api/tournaments"):  # the last is with another guide
        assert web.play(f"/{route}/ann?paused=true&rate=4&replace=true", "A Y\nA Y")[0] == 202
        assert web.request("DELETE", "/api/tournaments/ann")[0] == 409
        web.steer("ann", "stop")
        assert [
            (each["name"], each["rank"], each["last_rank"]) for each in web.get("/api/tournaments")
        ] == [("ann", None, 1), ("bob", 1, 2)]
        assert web.entry("ann")["last_result"] == first
        assert web.rows("ann", "result=last") == true_rows(LINES)
    board = web.board("ann")
    assert (board["phase"], board["can_replay"]) == ("stopped", True)
    board, move = web.board("ann", query="result=last"), running(LINES, "move")[-1]
    assert (board["result"], board["leads"]["move"][-1]) == (first, [1200, move[0] - move[1]])
    assert brief(web.get("/round/ann/7?result=last")) == true_rows(LINES)[6]

    standings = mosquitto.rps("standings").ends()
    header, ann, bob = (line.split() for line in standings.out.splitlines())
    assert header[7:] == ["finished", "points/round", "current", "run"]
    assert (ann[:4], ann[-1]) == (["ann", "1", "stopped", "1200"], "0/2")
    assert (bob[1], bob[-1], "differ in length" in standings.err) == ("2", "9.00", True)

    assert web.request("DELETE", "/api/tournaments/ann") == (204, "")
    assert mosquitto.retained("rps/ann/#") == {}
    assert web.request("DELETE", "/api/tournaments/ann")[0] == 404
    assert web.play("/again/ann")[0] == 404
    assert web.entry("bob")["last_rank"] == 1
    assert web.submit("ann", EXAMPLE, If_None_Match="*")[0] == 202


def test_a_name_keeps_only_the_guides_that_it_needs(rig, mosquitto):
    web = Web(mosquitto, "--data", rig.folder)
    mosquitto.consumers()
    for rounds in (1, 2, 3):
        start(web, "ann", LINES[:rounds], "replace=true")
        web.result("ann")
    for rounds in (4, 5):
        start(web, "ann", LINES[:rounds], "paused=true&replace=true")
        web.steer("ann", "stop")
    web.process.signal(signal.SIGTERM).ends(0)
    path = rig.folder / "guides.sqlite3"
    assert query(path, "SELECT length(codes) FROM records ORDER BY 1") == [(3,), (5,)]


@pytest.mark.skipif(
    not hasattr(resource, "prlimit"), reason="it needs Linux to limit a file's size"
)
def test_a_full_disk_refuses_the_upload_and_loses_nothing(rig, mosquitto):
    web = Web(mosquitto, "--data", rig.folder / "data")
    mosquitto.consumers()
    run = start(web, "ann", LINES, "paused=true")
    web.steer("ann", "stop")
    resource.prlimit(web.process.popen.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    status, text = web.submit("ann", ["A Y"] * 200_000, "replace=true")
    assert (status, "cannot write to guides.sqlite3" in text) == (507, True)
    assert web.entry("ann")["state"]["run"] == run
    web.restart(signal.SIGKILL)
    assert web.play("/again/ann")[0] == 202
    assert_exact(web.result("ann"), LINES)


def test_a_bad_guides_file_is_refused_before_anything_is_written(rig):
    folder = rig.folder / "data"
    folder.mkdir()
    (folder / "guides.sqlite3").write_text("not a database")
    serve = rig.rps("serve", "--port", 0, "--data", folder).ends(2)
    assert "guides.sqlite3 is damaged" in serve.err
    assert {each.name: each.read_text() for each in folder.iterdir()} == {
        "guides.sqlite3": "not a database"
    }


@pytest.mark.parametrize(
    "stored", sorted(ROOT.glob("tests/stored/[0-9]*/")), ids=lambda path: path.name
)
def test_the_data_folder_of_each_release_still_opens(rig, stored):
    """It holds the example three times: finished, played again and stopped, and paused."""
    for script in stored.glob("*.sql"):
        with closing(sqlite3.connect(rig.folder / f"{script.stem}.sqlite3")) as database:
            database.executescript(script.read_text())
    paused = "SELECT payload FROM retained WHERE topic = 'rps/paused/state'"
    [(state,)] = query(rig.folder / "broker.sqlite3", paused)
    web = Web(rig, "--data", rig.folder, command="serve")
    assert_exact(web.result("finished"), EXAMPLE)
    assert web.rows("finished") == web.rows("stopped", "result=last") == true_rows(EXAMPLE)
    assert web.play("/again/stopped")[0] == 202
    assert_exact(web.result("stopped"), EXAMPLE)
    entry = web.entry("paused", lambda entry: entry["live"])
    assert (entry["phase"], entry["scored"]) == ("paused", 2)
    finish(web, "paused", EXAMPLE, json.loads(state)["run"])
