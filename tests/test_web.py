"""The web scoreboard, in a real browser and over plain HTTP."""

import asyncio
import http.client
import json
import socket
from contextlib import ExitStack, closing

import pytest
from oracle import EXAMPLE, assert_exact, random_lines, running
from playwright.sync_api import expect, sync_playwright
from proxy import Proxy
from rig import PATIENCE, free_port, need, until

from consumers.web import server

LINES = random_lines(1000)
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
]
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page():
    program = need("chromium", "chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page, errors = browser.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        browser.close()
    assert errors == []


class Web:
    def __init__(self, broker, *options):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/"
        self.start = lambda: broker.rps("web", "--port", self.port, *options).says("serving")
        self.process = self.start()

    def post(self, body='{"action": "step"}', path="/control?name=default", **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            headers = {"Content_Type": "application/json"} | headers
            connection.request(
                "POST", path, body, {key.replace("_", "-"): value for key, value in headers.items()}
            )
            return connection.getresponse().status


def test_a_tournament_from_waiting_to_the_result_by_keyboard_alone(rig, mosquitto, page):
    def press(name, typed=None):
        target = page.get_by_role("spinbutton" if typed else "button", name=name, exact=True)
        expect(target).to_be_visible()
        until(
            lambda: (
                page.keyboard.press("Tab")
                or target.evaluate("node => node === document.activeElement")
            )
        )
        page.keyboard.type(f"{typed or ''}\n")

    web, requests = Web(mosquitto), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(web.url)
    expect(page.get_by_text("Waiting for a tournament")).to_be_visible()
    play = mosquitto.rps("play", rig.guide(LINES), "--paused", "--rate", 2, "--json")
    press("Step")
    expect(page.locator("#facts")).to_have_text("Round 1 of 1,000 · 2 rounds/s · 8:20 left")
    press("Round", typed=600)
    expect(page.locator("#move .total")).to_have_text(f"{running(LINES, 'move')[600][0]:,}")
    expect(page.locator("#outcome .opponent-total")).to_have_text(
        f"{running(LINES, 'outcome')[600][1]:,}"
    )

    chart = page.locator("polyline.move").get_attribute("points")
    assert len(chart.split()) >= 5
    page.reload()
    expect(page.locator("polyline.move")).to_have_attribute("points", chart)

    press("Rounds/s", typed=3)
    expect(page.locator("#facts")).to_contain_text("3 rounds/s")
    press("Resume")
    expect(page.locator("#phase")).to_have_text("playing")
    press("Full speed")
    final = play.result()["move"]
    lead = final["total"] - final["opponent_total"]
    expect(page.locator("#move .verdict")).to_have_text(
        f"You win by {lead}" if lead > 0 else f"Opponent wins by {-lead}"
    )
    expect(page.locator("#delivery")).to_contain_text("rounds/s")
    assert all(url.startswith(web.url) for url in requests)


def test_it_says_who_is_away_and_recovers(mosquitto, page):
    roles, web, notice = mosquitto.consumers(), Web(mosquitto), page.locator("#notice")
    mosquitto.produce(LINES, "--paused")
    page.goto(web.url)
    expect(page.locator("#phase")).to_have_text("paused")
    for process, words, restart in [
        (roles["outcome"], "Waiting for the outcome scorer", lambda: mosquitto.consumer("outcome")),
        (mosquitto.process, "The broker is away", mosquitto.start),
        (web.process, "server is away", web.start),
    ]:
        process.kill()
        expect(notice).to_contain_text(words)
        restart()
        expect(notice).to_be_hidden()
    page.get_by_role("button", name="Stop").click()
    expect(notice).to_contain_text("No result: stopped by a control")


def test_the_page_shows_a_result_that_the_broker_dropped(rig, mosquitto, page):
    lost = []

    def lose_the_result_once(packet):
        if lost or b"/result" not in packet:
            return packet
        lost.append(packet)
        return None

    with Proxy(mosquitto, lose_the_result_once) as proxy:
        page.goto(Web(proxy).url)
        mosquitto.rps("play", rig.guide(EXAMPLE)).ends()
        expect(page.locator("#outcome .verdict")).to_have_text("Opponent wins by 3")
    assert lost


def test_a_choice_of_tournaments_on_a_phone_with_the_brokers_text_as_text(rig, mosquitto, page):
    long_name, markup = "c" * 64, "<img src=x onerror=alert(1)>"
    mosquitto.rps("play", rig.guide(LINES), "--name", long_name).ends()
    mosquitto.rps("play", rig.guide(EXAMPLE)).ends()
    state = mosquitto.retained()["rps/default/state"] | {
        "phase": "failed",
        "reason": markup,
        "started_at": 0,
    }
    mosquitto.publish("rps/odd/state", json.dumps(state), "-r")
    page.set_viewport_size({"width": 320, "height": 700})
    page.goto(Web(mosquitto).url)
    expect(page.locator("#outcome .verdict")).to_have_text("Opponent wins by 3")
    page.get_by_label("Tournament").select_option(long_name)
    expect(page.locator("#facts")).to_have_text("Round 1,000 of 1,000")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.get_by_label("Tournament").select_option("odd")
    page.reload()
    expect(page.locator("#notice")).to_have_text(f"No result: {markup}")
    assert page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("name", "words"), [("a b", "a name has 1 to 64 letters"), ("west", "shows only 'east'")]
)
def test_a_name_that_cannot_be_shown_is_explained(mosquitto, page, name, words):
    page.goto(f"{Web(mosquitto, '--name', 'east').url}?name={name}")
    expect(page.locator("body")).to_contain_text(words)


def test_play_serves_the_page_too(rig, page):
    port = free_port()
    play = rig.rps("play", rig.guide(EXAMPLE), "--web", "--port", port, "--paused").says("paused")
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_role("button", name="Resume").click()
    play.ends()
    expect(page.locator("#move .verdict")).to_have_text("A draw")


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
    class HugeViews:
        def view(self, name):
            return {"name": "x" * 2**24}  # more than the sockets hold

    def stall():
        with socket.create_connection(("127.0.0.1", port)) as viewer:
            viewer.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
            until(lambda: viewer.sendall(b"\r\n"))  # it never reads, so only a write can tell

    monkeypatch.setattr(server, "STALL", 0.05)
    monkeypatch.setattr(server, "KEEPALIVE", 0)
    port = free_port()
    async with server.serve(HugeViews(), None, None, "127.0.0.1", port, None):
        with pytest.raises(ConnectionError):
            await asyncio.to_thread(stall)
