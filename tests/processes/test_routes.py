"""The web server over plain HTTP: the JSON routes, playing guides, and the checks on both."""

import asyncio
import gzip
import json
import signal
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from unittest.mock import AsyncMock

import pytest
from aiohttp.test_utils import make_mocked_request
from aiohttp.web import HTTPForbidden, StreamResponse, get
from oracle import EXAMPLE, assert_exact, brief, random_lines, true_rows
from rig import Mosquitto, free_port, until
from web_client import Web

from rps_web import bodies, server
from rps_web.access import check_access
from rps_web.options import WebOptions
from rps_web.write_routes import AT_ONCE

LINES = random_lines(1200)


def test_serve_plays_ranks_and_gives_back_guides(rig):
    web = Web(rig, "--no-data", command="serve")
    assert web.get("/api/tournaments") == []
    assert (
        "Results and guides are not kept" in web.get("/view")["storage_notice"] in web.process.err
    )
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
    assert web.rows("bob") == true_rows(LINES)
    assert web.submit("ann", LINES)[0] == 412
    assert web.submit("ann", LINES, "rate=5&paused=true&replace=true")[0] == 202
    ann = web.get("/api/tournaments/ann")
    assert (ann["phase"], ann["state"]["rate"], ann["previous"]) == ("paused", 5, first)
    assert web.rows("ann") == []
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
        (("ann", EXAMPLE), {"Origin": "http://example.test"}, 403, "is not its Host"),
        (("ann", EXAMPLE), {"Sec_Fetch_Site": "same-site"}, 403, "other sites"),
        (("ann", EXAMPLE), {"Origin": "http://127.0.0.1:1"}, 403, "proxy_set_header Host"),
        (("taken", EXAMPLE), {}, 409, "still playing"),
        (("ann", []), {"Content_Length": str(2**23 + 1)}, 413, "8 MiB"),  # before it is sent
    ]:
        answer = web.submit(*arguments, **headers)
        assert (answer[0], words in answer[1]) == (status, True), answer
    assert (
        web.request("POST", "/api/tournaments/ann", "A Y")[0] == 403
    )  # any site can omit the type
    assert [each["name"] for each in web.get("/api/tournaments")] == ["taken"]


def test_the_limits_on_a_guides_size_and_on_runs_at_once_are_exact(mosquitto):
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
    web = Web(mosquitto, "--no-data")
    mosquitto.consumers()
    assert web.submit("ann", LINES, "rate=20")[0] == 202
    assert "Uploaded guides and their runs are not kept" in web.process.err
    web.restart(number)
    ann = web.get("/api/tournaments/ann")
    assert (ann["phase"], ann["live"]) == (phase, False)
    assert phase == "interrupted" or "the server stopped" in ann["state"]["reason"]
    assert web.submit("ann", LINES)[0] == 202
    assert_exact(web.result("ann"), LINES)
    assert web.rows("ann") == true_rows(LINES)


def test_a_read_only_server_says_that_it_can_neither_play_nor_steer(rig):
    acl = rig.file("topic read rps/#\nuser host\ntopic readwrite #\n")
    broker = Mosquitto(rig, f"allow_anonymous true\nacl_file {acl}")
    web = Web(broker)
    broker.play(EXAMPLE, "--username", "host", "--paused").says("paused")
    producer = web.get("/api/tournaments/default")["state"]["producer"]
    control = json.dumps({"action": "resume", "producer": producer})
    answer = web.request("POST", "/control?name=default", control, Content_Type="application/json")
    assert answer == (409, "the producer did not confirm; may this login publish controls?")
    assert "its ACL may forbid this" in web.submit("ann", EXAMPLE)[1]


def test_controls_refuse_other_sites(mosquitto):
    web, tap = Web(mosquitto), mosquitto.tap()
    mosquitto.play(EXAMPLE, "--paused").says("paused")
    assert web.post(Origin="http://example.test") == 403
    assert web.post(Origin="null") == 403
    assert web.post(Sec_Fetch_Site="cross-site") == 403
    assert web.post(Content_Type="text/plain") == 403
    assert web.post(Host="example.test", Origin="http://example.test") == 403
    assert web.post('{"action": "rate", "value": -1}') == 400
    assert web.post(path="/control?name=a/%23") == 400
    assert web.post('{"action": "pause"}', Origin=web.url.rstrip("/")) == 200
    tap.sees("control")
    assert {each["action"] for each in tap.on("control")} == {"pause"}


def test_a_malformed_request_gets_400_and_no_traceback(mosquitto):
    web = Web(mosquitto)
    with socket.create_connection(("127.0.0.1", web.port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nno colon here\r\n\r\n")
        assert b" 400 " in client.recv(100)
    web.process.popen.terminate()
    web.process.ends(0)


def test_controls_are_off_on_other_addresses_unless_asked_for(mosquitto):
    assert Web(mosquitto, "--host", "0.0.0.0").post() == 403
    assert Web(mosquitto, "--host", "0.0.0.0", "--controls").submit("ann", EXAMPLE)[0] == 202
    web = Web(mosquitto, "--no-controls")
    assert web.post() == web.submit("bob", EXAMPLE)[0] == 403
    assert web.request("DELETE", "/api/tournaments/ann")[0] == 403
    view = web.get("/view")
    assert (view["controls"], "--controls" in view["controls_notice"]) == (False, True)


def test_stalled_viewers_hold_up_nobody(rig, mosquitto):
    web, lines = Web(mosquitto), random_lines(10_000)
    with ExitStack() as stack:
        for _ in range(30):
            stalled = stack.enter_context(socket.socket())
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stalled.connect(("127.0.0.1", web.port))
            stalled.sendall(b"GET /view HTTP/1.1\r\nHost: localhost\r\n\r\n" * 20)
        mosquitto.rps("play", rig.guide(lines))
        assert_exact(web.board("default", lambda board: board["result"])["result"], lines)
        web.process.popen.terminate()
        web.process.ends(0)


async def test_a_client_that_reads_nothing_is_dropped(monkeypatch):
    async def endless(request):
        response = StreamResponse()
        while await bodies.send(request, response, "x" * 2**24):  # more than the sockets hold
            pass
        return response

    def stall():
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            until(lambda: client.sendall(b"\r\n"))  # it never reads, so only a write can tell

    monkeypatch.setattr(bodies, "SEND_TIMEOUT", 0.05)
    port = free_port()
    async with server.serve([get("/", endless)], WebOptions("127.0.0.1", port, None), AsyncMock()):
        with pytest.raises(ConnectionError):
            await asyncio.to_thread(stall)


def test_a_compressed_guide_is_played_whole_or_refused(mosquitto):
    web, text = Web(mosquitto), "\n".join(LINES).encode()
    zipped, deflated = gzip.compress(text), zlib.compress(text)
    for number, (encoding, body, status) in enumerate(
        [
            ("gzip", zipped, 202),
            ("GZIP", gzip.compress(text[:400]) + gzip.compress(text[400:]), 202),
            ("deflate", deflated, 202),
            ("gzip", zipped[:400], 400),
            ("gzip", zipped[:-1], 400),
            ("gzip", zipped[:100] + bytes(20) + zipped[120:], 400),
            ("gzip", zipped + b"more", 400),
            ("gzip", text, 400),
            ("deflate", deflated[:-1], 400),
            ("deflate", deflated + deflated, 400),
            ("deflate", zipped, 400),
            ("br", text, 400),
            ("gzip", gzip.compress(b"A Y\n" * (2**21 + 1)), 413),
            ("deflate", zlib.compress(b"A Y\n" * (2**21 + 1)), 413),
        ]
    ):
        answer = web.play(f"/api/tournaments/n{number}", body, Content_Encoding=encoding)
        assert answer[0] == status, (number, answer)
    assert [each["rounds"] for each in web.get("/api/tournaments")] == [len(LINES)] * 3


def test_paused_is_read_as_a_boolean(mosquitto):
    web = Web(mosquitto)
    for value, phase in {"False": "waiting", "no": "waiting", "True": "paused"}.items():
        assert web.submit(value, EXAMPLE, f"paused={value}")[0] == 202
        assert web.entry(value)["phase"] == phase
    assert web.submit("ann", EXAMPLE, "paused=maybe") == (
        400,
        "bad paused 'maybe': expected true or false",
    )


def test_stalled_uploads_hold_neither_their_names_nor_the_slots(mosquitto):
    web = Web(mosquitto)
    with ExitStack() as stack:
        for number in range(AT_ONCE + 1):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", web.port)))
            client.sendall(
                b"POST /api/tournaments/n%d HTTP/1.1\r\nHost: localhost\r\nContent-Length: 7\r\n"
                b"Content-Type: application/octet-stream\r\n\r\nA Y\n" % number
            )
        assert web.request("GET", f"/api/tournaments/n{AT_ONCE}")[0] == 404
        assert web.submit(f"n{AT_ONCE}", EXAMPLE)[0] == 202
        client.sendall(b"B X")
        assert b" 409 " in client.recv(100)
    assert [each["rounds"] for each in web.get("/api/tournaments")] == [3]


def test_every_route_refuses_a_host_name_that_is_not_allowed(rig):
    web, entry = Web(rig, "--allow-host", "Club.test", command="serve"), "/api/tournaments/ann"
    web.submit("ann", EXAMPLE)
    web.result("ann")
    reads = ["/", "/view", "/static/main.js", "/round/ann/1", "/api/tournaments", entry]
    reads += [f"{entry}/rounds.csv"]
    for host in ("club.test:80", "CLUB.test", "localhost", "192.168.1.9:8080", "[::1]:8080"):
        assert [web.request("GET", path, Host=host)[0] for path in reads] == [200] * len(reads)
    requests = [("GET", path) for path in [*reads, "/no-such-page"]]
    requests += [("POST", entry), ("DELETE", entry), ("POST", "/control?name=ann")]
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "<b>x"):
        for method, path in requests:
            response, text = web.exchange(method, path, Host=f"{host}:8080")
            assert (response.status, response.headers.get_content_type()) == (403, "text/plain")
            assert text.endswith(f"--allow-host {host}")
    for host in ("", "[", "\xff"):
        assert web.request("GET", "/", Host=host)[0] == 403
    assert web.submit("bob", EXAMPLE, Host="club.test", Origin="http://club.test")[0] == 202
    assert web.submit("cy", EXAMPLE, Host="club.test", Sec_Fetch_Site="cross-site")[0] == 403


def test_behind_a_proxy_that_rewrites_the_host_a_change_needs_an_allowed_origin(rig):
    web = Web(rig, "--allow-host", "club.test", command="serve")
    submit = partial(web.submit, "ann", EXAMPLE, Sec_Fetch_Site="same-origin")
    status, text = submit(Origin="https://other.test")
    assert (status, text.endswith("--allow-host other.test")) == (403, True)
    assert submit(Origin="https://club.test")[0] == 202


def test_the_name_given_as_host_is_allowed():
    def check(host):
        check_access(
            make_mocked_request("GET", "/", {"Host": host}), WebOptions("Cup.lan", 0, None)
        )

    check("cup.lan:8080")
    with pytest.raises(HTTPForbidden):
        check("other.lan:8080")


def test_as_many_cookies_as_a_browser_keeps_are_accepted(mosquitto):
    web, cookies = Web(mosquitto), "; ".join(f"c{number}={'x' * 4090}" for number in range(180))
    for path in ("/", "/view", "/static/main.js"):
        assert web.request("GET", path, Cookie=cookies)[0] == 200


def test_the_first_request_for_a_round_or_a_bad_name_gets_a_useful_answer(mosquitto):
    mosquitto.play(LINES).ends()
    web = Web(mosquitto)
    assert brief(web.get("/round/default/1200")) == true_rows(LINES)[-1]
    assert web.request("GET", "/round/default/1201")[0] == 404
    with socket.create_connection(("127.0.0.1", web.port)) as client:
        client.sendall(b"HEAD /api/tournaments/default/rounds.csv HTTP/1.0\r\n\r\n")
        head, _, body = client.makefile("rb").read().partition(b"\r\n\r\n")
    assert (b"text/csv" in head, body) == (True, b"")
    status, text = web.request("GET", "/?name=bad.")
    assert (status, "<title>" in text) == (400, True)
    assert web.request("GET", "/view?name=bad.")[1].startswith("a name has")
    assert web.get("/view?utm_source=x")["name"] == "default"


def test_a_run_whose_producer_died_shows_the_rounds_that_its_log_holds(mosquitto):
    mosquitto.consumers()
    producer, tap = mosquitto.produce(LINES, "--rate", 90), mosquitto.tap()
    tap.sees("score/move", lambda score: 10 < tap.on("state")[-1]["sent"] < score["round"] - 10)
    producer.kill()
    web = Web(mosquitto)
    board = web.board("default", lambda board: board["phase"] == "interrupted" and board["last"])
    sent = board["state"]["sent"]
    assert (board["log"], board["last"][0]["round"]) == ("level", sent)
    assert web.rows("default") == true_rows(LINES)[:sent]
    assert not board["can_replay"]


def test_a_frozen_broker_is_not_blamed_on_the_login(mosquitto):
    web = Web(mosquitto)
    assert web.submit("ann", EXAMPLE, "paused=true")[0] == 202
    assert web.request("GET", "/api/tournaments/bob")[0] == 404
    control = json.dumps({"action": "step", "producer": web.entry("ann")["state"]["producer"]})
    mosquitto.process.signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(web.submit, "bob", EXAMPLE)
        response, text = web.exchange(
            "POST", "/control?name=ann", control, Content_Type="application/json"
        )
    assert response.getheader("X-Control-Sent") == "true"
    assert upload.result()[0] == 503
    assert "login" not in text + upload.result()[1]


def test_guides_race_from_one_control_and_the_leader_is_marked(rig):
    def control_all(action):
        body = json.dumps({"action": action})
        return web.request("POST", "/control/all", body, Content_Type="application/json")

    web = Web(rig, command="serve")
    assert web.submit("done", LINES)[0] == 202
    web.result("done")
    for name, line in {"low": "B X", "high": "B Z"}.items():
        assert web.submit(name, [line] * 5000, "paused=true&rate=50")[0] == 202
    assert control_all("stop")[0] == 400
    resumed = json.loads(control_all("resume")[1])
    assert (resumed["confirmed"], resumed["failed"]) == (["high", "low"], {})
    web.entry("high", lambda entry: entry["scored"] > 10)
    assert json.loads(control_all("pause")[1])["confirmed"] == ["high", "low"]
    assert web.get("/view?standings")["race"] == {"round": 0, "members": []}
    path = "/view?standings&race=" + ",".join("{name}.{run}".format(**r) for r in resumed["runs"])
    view = until(lambda: (each := web.get(path))["race"]["round"] and each)
    assert [(row["name"], row["phase"], row["leader"]) for row in view["race"]["members"]] == [
        ("high", "paused", True),
        ("low", "paused", False),
    ]
    assert [row["name"] for row in view["standings"]] == ["done", "high", "low"]
    assert (view["live"], view["total"]) == (["high", "low"], 3)
