"""Everything fits and stays in view, from a phone to a projector."""

import re

import pytest
from oracle import random_lines
from playwright.sync_api import expect
from rig import until
from web_client import Web

LINES = random_lines(1000)


OVERFLOWING = """() => {
    const nodes = [...document.querySelectorAll(".duel strong, .recent li, td, button")];
    const cut = nodes.filter((node) => {
        const [own, room] = [node, node.parentElement].map((each) => each.getBoundingClientRect());
        const spills = own.left < room.left - 1 || own.right > room.right + 1;
        return own.width && (spills || node.scrollWidth > node.clientWidth + 1);
    });
    const wide = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
    return [...wide, ...cut.map((node) => node.textContent)];
}"""


@pytest.mark.parametrize("font", ["Inter", "DejaVu Sans", "monospace"])
def test_a_million_rounds_fit_at_any_width(mosquitto, page, font):
    def enlarge(route):
        """The real view, with the longest numbers that a million rounds can give."""
        view = route.fetch().json()
        for each in filter(None, [view["board"], *(view["standings"] or [])]):
            each |= {"rounds": 10**6, "scored": 10**6}
            each |= {"move_total": 8_888_888, "outcome_total": 8_888_888}
            for totals in (
                each["result"] and (each["result"]["move"], each["result"]["outcome"])
            ) or ():
                totals |= {"total": 8_888_888, "opponent_total": 2_000_000, "wins": 888_888}
            for row in each.get("last", []):
                row["round"] += 999_000
        route.fulfill(json=view)

    mosquitto.play(LINES, "--name", "W" * 64).ends()
    mosquitto.play(LINES, "--name", "live", "--paused").says("paused")
    web = Web(mosquitto)
    page.route("**/view*", enlarge)
    for address, shown in [(f"?name={'W' * 64}", ".recent li"), ("?standings", "td.sum")]:
        page.goto(web.url + address)
        page.evaluate("font => document.documentElement.style.fontFamily = font", font)
        expect(page.locator(shown).first).to_contain_text(re.compile("1,000,000|17,777,776"))
        for width in (320, 375, 600, 820, 821, 900, 1024, 1280, 1920):
            page.set_viewport_size({"width": width, "height": 1080 if width > 1280 else 768})
            until(
                lambda: not page.evaluate(OVERFLOWING),
                lambda: f"{page.evaluate(OVERFLOWING)} to fit in {page.viewport_size}",
            )
    page.unroute_all(behavior="ignoreErrors")


def test_on_a_phone_the_phase_and_messages_stay_beside_the_buttons(mosquitto, page):
    roles = mosquitto.consumers()
    mosquitto.produce(LINES, "--paused", "--skip-to", 5)
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(Web(mosquitto).url)
    expect(page.locator("#facts")).to_contain_text("Round 5 of")
    roles["move"].kill()
    page.get_by_role("spinbutton", name="Round", exact=True).fill("2")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Stop").scroll_into_view_if_needed()
    for part in ("#phase", "#notice", "#reply", "#stop"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    assert min(each.bounding_box()["height"] for each in page.get_by_role("button").all()) >= 44
