"""One tournament's board: its totals, last rounds, chart and notices."""

import re

from oracle import EXAMPLE, random_lines, running
from playwright.sync_api import expect
from proxy import Proxy
from rig import free_port
from web_client import Web

LINES = random_lines(1000)


def test_a_dead_scorer_broker_or_server_is_named_until_it_returns(mosquitto, page):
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
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Stop").click()
    expect(notice).to_contain_text("No result: stopped by a control")


def test_a_result_that_the_broker_dropped_is_still_shown(rig, mosquitto, page):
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


def test_the_chart_and_the_last_rounds_come_from_the_log(mosquitto, page):
    mosquitto.play(LINES).ends()
    page.goto(Web(mosquitto).url)
    for name in ("move", "outcome"):
        tiles = [re.compile(f"^{number:,}") for number in range(1000, 995, -1)]
        expect(page.locator(f"#{name} .recent li")).to_have_text(tiles)
    assert len(page.locator("polyline.move").get_attribute("points").split()) == 501
    page.get_by_role("slider").press("Home")
    expect(page.locator("#probe b")).to_contain_text("Round 1:")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#probe .move")).to_contain_text(
        "{} to {}".format(*running(LINES, "move")[2])
    )
    page.get_by_role("slider").hover()
    expect(page.locator("#probe b")).to_contain_text(re.compile(r"Round 4\d\d:"))
    for link, start in [("Rounds as CSV", b"run,round,"), ("Chart as an image", b"\x89PNG")]:
        with page.expect_download() as download:
            page.get_by_role("link", name=link).click()
        assert download.value.path().read_bytes().startswith(start)


def test_rps_play_serves_the_scoreboard_too(rig, page):
    port = free_port()
    play = rig.rps("play", rig.guide(EXAMPLE), "--web", "--port", port, "--paused").says("paused")
    page.goto(f"http://127.0.0.1:{port}/")
    page.get_by_role("button", name="Resume").click()
    play.ends()
    expect(page.locator("#move .verdict")).to_have_text("A draw")
