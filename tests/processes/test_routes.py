"""The web server over plain HTTP: the JSON routes, playing guides, and the checks on both."""

import asyncio
import csv
import http.client
import json
import signal
import socket
from contextlib import ExitStack, closing

import pytest
from oracle import EXAMPLE, assert_exact, brief, random_lines, true_rows
from rig import PATIENCE, ROOT, Mosquitto, free_port, until
from web_client import Web

from rps_live.viewer import Viewer
from rps_web import server
from rps_web import view_routes as site
from rps_web.play_routes import AT_ONCE

LINES = random_lines(1200)


def rows_of(web, name):
    status, text = web.request("GET", f"/api/tournaments/{name}/rounds.csv")
    assert status == 200, text
    return [brief(row) for row in csv.DictReader(text.splitlines())]


def test_serve_plays_ranks_and_gives_back_guides(rig):
    web = Web(rig, command="serve")
    assert web.get("/api/tournaments") == []
    assert web.request("GET", "/api/tournaments/ann") == (404, "there is no tournament named 'ann'")
    status, text = web.submit("ann", ["them,me", *EXAMPLE])
    assert status == 202
    assert "line 1: skipped 'them,me'" in json.loads(text)["notes"][0]
    assert web.submit("bob", LINES)[0] == 202
    assert_exact(first := web.result("ann"), EXAMPLE)
    assert_exact(web.result("bob"), LINES)
    assert [(each["name"], each["rank"]) for each in web.get("/api/tournaments")] == [
        ("bob", 1),
        ("ann", 2),
    ]
    assert rows_of(web, "bob") == true_rows(LINES)
    assert web.submit("ann", LINES, "rate=5&paused=true")[0] == 202
    ann = web.get("/api/tournaments/ann")
    assert (ann["phase"], ann["state"]["rate"], ann["previous"]) == ("paused", 5, first)
    assert rows_of(web, "ann") == []
    web.process.signal(signal.SIGTERM).ends(0)


def test_the_list_is_what_standings_prints(mosquitto):
    mosquitto.play(EXAMPLE).ends()
    assert Web(mosquitto).get("/api/tournaments") == [mosquitto.rps("standings", "--json").result()]


def test_each_refusal_has_its_status_and_cause(mosquitto):
    web = Web(mosquitto)
    mosquitto.produce(EXAMPLE, "--name", "taken", "--paused").says("paused")
    for arguments, headers, status, words in [
        (("ann", ["A Y", "B W"]), {}, 400, "ann: line 2: found 'B W'"),
        (("ann", []), {}, 400, "no rounds"),
        (("a%20b", EXAMPLE), {}, 400, "a name has"),
        (("ann", EXAMPLE, "rate=0"), {}, 400, "bad rate '0'"),
        (("ann", EXAMPLE), {"Content_Type": "text/plain"}, 403, "application/octet-stream"),
        (("ann", EXAMPLE), {"Origin": "http://example.test"}, 403, "only from this page"),
        (("ann", EXAMPLE), {"Sec_Fetch_Site": "same-site"}, 403, "other sites"),
        (("ann", EXAMPLE), {"Origin": "http://127.0.0.1:1"}, 403, "proxy_set_header Host"),
        (("taken", EXAMPLE), {}, 409, "still playing"),
        (("ann", []), {"Content_Length": str(2**23 + 1)}, 413, "8 MiB"),  # before it is sent
    ]:
        answer = web.submit(*arguments, **headers)
        assert (answer[0], words in answer[1]) == (status, True), answer
    assert web.request("POST", "/api/tournaments/ann", "A Y")[0] == 403  # no type: any site can
    assert Web(mosquitto, "--no-controls").submit("ann", EXAMPLE)[0] == 403
    assert [each["name"] for each in web.get("/api/tournaments")] == ["taken"]


def test_a_guide_of_exactly_the_limit_is_played_and_so_many_at_once(mosquitto):
    web = Web(mosquitto)
    assert web.submit("big", ["A Y\n" * 2**21], "paused=true")[0] == 202
    for number in range(1, AT_ONCE):
        assert web.submit(f"cup-{number}", EXAMPLE, "paused=true")[0] == 202
    assert web.submit("more", EXAMPLE)[0] == 429
    mosquitto.control("stop", "--name", "big")
    until(lambda: web.submit("more", EXAMPLE)[0] == 202)


@pytest.mark.parametrize(
    ("number", "phase"), [(signal.SIGTERM, "stopped"), (signal.SIGKILL, "interrupted")]
)
def test_the_runs_of_a_server_that_stops_say_so_and_can_be_played_again(mosquitto, number, phase):
    web = Web(mosquitto)
    mosquitto.consumers()
    assert web.submit("ann", LINES, "rate=20")[0] == 202
    web.process.signal(number).popen.wait()
    web.start()
    ann = web.get("/api/tournaments/ann")
    assert (ann["phase"], ann["live"]) == (phase, False)
    assert phase == "interrupted" or "the server stopped" in ann["state"]["reason"]
    assert web.submit("ann", LINES)[0] == 202
    assert_exact(web.result("ann"), LINES)
    assert rows_of(web, "ann") == true_rows(LINES)


def test_a_read_only_server_says_that_it_can_neither_play_nor_steer(rig):
    acl = rig.file("topic read rps/#\nuser host\ntopic readwrite #\n")
    broker = Mosquitto(rig, f"allow_anonymous true\nacl_file {acl}")
    web = Web(broker)
    broker.play(EXAMPLE, "--username", "host", "--paused").says("paused")
    producer = web.get("/api/tournaments/default")["state"]["producer"]
    control = json.dumps({"action": "resume", "producer": producer})
    answer = web.request("POST", "/control?name=default", control, Content_Type="application/json")
    assert answer == (409, "the producer did not confirm; may this login publish controls?")
    assert "may this login publish?" in web.submit("ann", EXAMPLE)[1]


def test_of_250_tournaments_the_newest_are_listed_and_each_is_found(rig, mosquitto):
    stored = json.loads((ROOT / "tests/stored/0.1.0.json").read_text())
    client = socket.create_connection(("127.0.0.1", mosquitto.port))
    client.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
    for number in range(250):
        for topic, message in stored.items():
            if topic.startswith("rps/finished/"):
                topic = topic.replace("finished", f"cup-{number}").encode()
                body = len(topic).to_bytes(2) + topic
                body += json.dumps(message | {"started_at": number}).encode().ljust(128)
                client.sendall(bytes([0x31, len(body) % 128 | 128, len(body) // 128]) + body)
    until(lambda: mosquitto.retained("rps/cup-249/status/reporter"))
    client.close()
    web = Web(mosquitto)
    assert {each["name"] for each in web.get("/api/tournaments") if each["result"]} == {
        f"cup-{number}" for number in range(50, 250)
    }
    assert web.get("/view")["name"] == "cup-249"
    for name in ("cup-0", "cup-249"):
        assert web.get(f"/api/tournaments/{name}")["scores"]["outcome"]["total"] == 12
    assert len(mosquitto.rps("standings", "--json").ends().out.splitlines()) == 250
    status, text = web.request("GET", "/api/tournaments/cup-0/rounds.csv")
    assert (status, "has no log" in text) == (404, True)


def test_controls_refuse_other_sites(mosquitto):
    web, tap = Web(mosquitto), mosquitto.tap()
    assert web.post(Origin="http://example.test") == 403
    assert web.post(Origin="null") == 403
    assert web.post(Sec_Fetch_Site="cross-site") == 403
    assert web.post(Content_Type="text/plain") == 403
    assert web.post(Host="example.test", Origin="http://example.test") == 403
    assert web.post('{"action": "rate", "value": -1}') == 400
    assert web.post(path="/control?name=a/%23") == 400
    assert web.post('{"action": "pause"}', Origin=web.url.rstrip("/")) == 202
    tap.sees("control")
    assert [each["action"] for each in tap.on("control")] == ["pause"]


def test_a_malformed_request_gets_400_and_no_traceback(mosquitto):
    web = Web(mosquitto)
    with socket.create_connection(("127.0.0.1", web.port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nno colon here\r\n\r\n")
        assert b" 400 " in client.recv(100)
    web.process.popen.terminate()
    web.process.ends(0)


def test_controls_are_off_on_other_addresses_unless_asked_for(mosquitto):
    assert Web(mosquitto, "--host", "0.0.0.0").post() == 403
    assert Web(mosquitto, "--host", "0.0.0.0", "--controls").post() == 202
    assert Web(mosquitto, "--no-controls").post() == 403


def test_stalled_viewers_hold_up_nobody(rig, mosquitto):
    web, lines = Web(mosquitto), random_lines(10_000)
    with ExitStack() as stack:
        for _ in range(30):
            stalled = stack.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stalled.connect(("127.0.0.1", web.port))
            stalled.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
        viewer = stack.enter_context(
            closing(http.client.HTTPConnection("127.0.0.1", web.port, PATIENCE))
        )
        viewer.request("GET", "/events")
        mosquitto.rps("play", rig.guide(lines))
        events = (json.loads(line[5:]) for line in viewer.getresponse() if line.strip())
        assert_exact(
            next(result for each in events if (result := (each["board"] or {}).get("result"))),
            lines,
        )
        web.process.popen.terminate()
        web.process.ends(0)


async def test_a_viewer_that_takes_nothing_is_dropped(monkeypatch):
    def stall():
        with socket.create_connection(("127.0.0.1", port)) as viewer:
            viewer.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            until(lambda: viewer.sendall(b"\r\n"))  # it never reads, so only a write can tell

    monkeypatch.setattr(site, "STALL", 0.05)
    monkeypatch.setattr(
        site.ViewRoutes, "_frame", lambda *_: "x" * 2**24
    )  # more than the sockets hold
    port = free_port()
    async with server.serve(
        site.ViewRoutes(Viewer(None), None, None, False).routes, "127.0.0.1", port
    ):
        with pytest.raises(ConnectionError):
            await asyncio.to_thread(stall)
