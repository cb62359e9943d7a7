"""One tournament's board: its totals, last rounds, chart and notices."""

import re
from urllib.parse import unquote

from browsing import PAUSED, button, wait
from oracle import EXAMPLE, random_lines, running
from playwright.sync_api import expect
from proxy import Proxy
from rig import free_port
from web_client import Web

LINES = random_lines(1000)
# The chart's image is SVG until it is decoded, so its text can be read there.
RECORD_IMAGES = """() => {
    const decode = Image.prototype.decode;
    window.images = [];
    Image.prototype.decode = function () { images.push(this.src); return decode.call(this); };
}"""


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
    total, opponent_total = running(LINES, "move")[2][:2]
    lead = f"{total - opponent_total:+}".replace("-", "\N{MINUS SIGN}").replace("+0", "0")
    expect(page.locator("#probe .move")).to_contain_text(
        f"{total} to {opponent_total}, lead {lead}"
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


def test_the_chart_is_saved_only_when_it_has_rounds_and_then_with_its_totals(served, page):
    served.submit("one", ["A Y"], PAUSED)
    page.goto(f"{served.url}?name=one")
    link, downloads = page.get_by_role("link", name="Chart as an image"), []
    page.on("download", lambda download: downloads.append(download))
    page.evaluate(RECORD_IMAGES)
    expect(link).to_be_disabled()
    link.click(force=True)
    button(page, "Step").click()
    link.click()
    wait(page, lambda: downloads)
    [drawing] = map(unquote, page.evaluate("images"))
    assert "as a move: 8 to 1, lead +7" in drawing
    assert "as an outcome: 4 to 4, lead 0" in drawing

    button(page, "Play again").click()
    expect(page.locator("#move .previous")).to_have_text("Previous run: 8 to 1 in 1 round")


def test_a_card_shows_one_round_while_the_other_scorer_is_away(mosquitto, page):
    roles = mosquitto.consumers()
    mosquitto.produce(LINES, "--paused", "--skip-to", 20)
    page.goto(f"{Web(mosquitto).url}?name=default")
    expect(page.locator("#facts")).to_contain_text("Round 20 of")
    roles["outcome"].kill()
    page.get_by_role("spinbutton", name="Round", exact=True).fill("155")
    page.keyboard.press("Enter")
    for name, rounds in [("move", [155]), ("outcome", [20, 19, 18, 17, 16])]:
        total = running(LINES, name)[rounds[0]][0]
        expect(page.locator(f"#{name} .total")).to_have_text(f"{total:,}")
        tiles = page.locator(f"#{name} .recent li")
        expect(tiles).to_have_text([re.compile(rf"^{number}\D") for number in rounds])
        shapes = page.locator(f"#{name} .hands small").all_inner_texts()
        expect(tiles.first.get_by_role("img")).to_have_attribute("title", " against ".join(shapes))
