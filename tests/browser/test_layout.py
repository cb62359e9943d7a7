"""Everything fits and stays in view, from a phone to a projector."""

import re

from browsing import PAUSED, edit_views, finish, hold, wait
from oracle import EXAMPLE, random_lines, running
from playwright.sync_api import expect
from rig import until
from web_client import Web

LINES = random_lines(1000)


OVERFLOWING = """() => {
    const parts = ".duel strong, .hands small, .recent li, table, td, button";
    const nodes = [...document.querySelectorAll(parts)];
    const cut = nodes.filter((node) => {
        const [own, room] = [node, node.parentElement].map((each) => each.getBoundingClientRect());
        const spills = own.left < room.left - 1 || own.right > room.right + 1;
        return own.width && (spills || node.scrollWidth > node.clientWidth + 1);
    });
    const wide = document.documentElement.scrollWidth > innerWidth ? ["the page"] : [];
    return [...wide, ...cut.map((node) => `${node.tagName} ${node.innerText.slice(0, 30)}`)];
}"""


def test_a_million_rounds_fit_at_any_width_in_any_font(served, page):
    def enlarge(view):
        """Put in the longest numbers that a million rounds can give."""
        largest = {"rounds": 10**6, "move_total": 8_888_888, "outcome_total": 8_888_888}
        view["mixed_lengths"] = True
        for entry in (view["standings"] + view["race"]["members"]) if view["race"] else []:
            entry |= largest | {"scored": 10**6}
            entry["last"] = entry["last"] and entry["last"] | largest | {"sum": 17_777_776}
        if board := view["board"]:
            board |= largest | {"scored": 10**6}
            for name in ("move", "outcome"):
                totals = {"total": 8_888_888, "opponent_total": 2_000_000, "wins": 888_888}
                board[name] |= totals | {"draws": 111_112, "losses": 0}
            for row in board["last"]:
                row["round"] += 999_000

    finish(served, "W" * 64, ["C Z"] * 1000)  # "scissors" is the longest label
    finish(served, "again", EXAMPLE)
    for name in ("again", "M" * 64):
        served.submit(name, LINES, f"{PAUSED}&replace=true")
    edit_views(page, enlarge)
    for address, shown in [(f"?name={'W' * 64}", ".recent li"), ("?standings", "#results td.sum")]:
        page.goto(served.url + address)
        expect(page.locator(shown).first).to_contain_text(re.compile("1,000,000|17,777,776"))
        for font in ("Inter", "DejaVu Sans", "monospace"):
            page.evaluate("font => document.documentElement.style.fontFamily = font", font)
            for width in (320, 375, 600, 820, 821, 900, 961, 1024, 1280, 1920):
                page.set_viewport_size({"width": width, "height": 1080 if width > 1280 else 768})
                until(
                    lambda: not page.evaluate(OVERFLOWING),
                    lambda: f"{page.evaluate(OVERFLOWING)} to fit in {page.viewport_size}",
                )


def test_on_a_phone_the_phase_totals_and_messages_stay_beside_the_buttons(mosquitto, page):
    roles = mosquitto.consumers()
    mosquitto.produce(LINES, "--paused", "--skip-to", 5)
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(Web(mosquitto).url)
    expect(page.locator("#facts")).to_contain_text("Round 5 of")
    roles["move"].kill()
    page.get_by_role("spinbutton", name="Round", exact=True).fill("2")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Stop").scroll_into_view_if_needed()
    for part in ("#phase", "#notice", "#reply", "#pinned-totals", "#stop"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    for name in ("move", "outcome"):
        totals = "{} to {}".format(*running(LINES, name)[5])
        expect(page.locator(f"#pinned-totals .{name}")).to_have_text(f"{name} {totals}")
    assert min(each.bounding_box()["height"] for each in page.get_by_role("button").all()) >= 44


def test_turning_a_phone_upright_fits_without_waiting_for_a_poll(served, page):
    finish(served, "ann", LINES)
    page.set_viewport_size({"width": 740, "height": 360})
    page.goto(f"{served.url}?name=ann")
    expect(page.locator("#move .recent li")).to_have_count(5)
    page.get_by_role("slider").press("End")
    expect(page.locator("#probe b")).to_contain_text("Round 1,000:")
    held = hold(page, "**/view*")
    wait(page, lambda: held)
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    until(lambda: 300 < page.evaluate("needle.getBoundingClientRect().x") < 360)


def test_on_a_phone_the_link_lands_on_the_form_below_long_standings(served, page):
    def lengthen(view):
        if view["standings"]:
            view["standings"] = [view["standings"][0] | {"name": f"n{i}"} for i in range(50)]

    finish(served, "ann", EXAMPLE)
    edit_views(page, lengthen)
    page.set_viewport_size({"width": 320, "height": 568})
    for address in ("?name=ann", "?standings"):
        page.goto(served.url + address)
        page.get_by_role("link", name="Play a guide").click()
        expect(page.locator("#results tbody tr")).to_have_count(50)
        expect(page.locator("textarea")).to_be_in_viewport(ratio=0.99)
        expect(page.locator("textarea")).to_be_focused()


def test_a_guide_of_another_length_leaves_the_racers_names_whole(served, page):
    for name, lines in {"Alexandra_2026": LINES, "bob": LINES[:900]}.items():
        served.submit(name, lines, "rate=25")
    page.goto(f"{served.url}?standings")
    expect(page.locator("#race td.per-round").first).to_be_visible()
    name = page.get_by_role("link", name="Alexandra_2026")
    for width, height in [(961, 768), (1024, 768), (1230, 720), (1280, 800), (1920, 1080)]:
        page.set_viewport_size({"width": width, "height": height})
        assert name.evaluate("link => link.getClientRects().length") == 1, width


# The room in a field, as a share of the width of its value or of its longest option.
ROOM = """field => {
    const style = getComputedStyle(field), pen = document.createElement("canvas").getContext("2d");
    pen.font = `${style.fontSize} ${style.fontFamily}`;
    const texts = field.options ? [...field.options].map((each) => each.text) : [field.value];
    const arrow = field.options ? 20 : 0;
    const room = field.clientWidth - 2 * parseFloat(style.paddingLeft) - arrow;
    return room / Math.max(...texts.map((text) => pen.measureText(text).width));
}"""


def test_the_forms_fields_show_their_whole_text(served, page):
    finish(served, "ann", EXAMPLE)
    page.goto(f"{served.url}?standings")
    file = {"name": "Alexandra_Konstantinou.txt", "mimeType": "text/plain", "buffer": b"A Y"}
    page.locator("[type=file]").set_input_files(file)
    expect(page.locator("#results")).to_be_visible()
    for width, height in [(360, 640), (1024, 768), (1280, 720), (1280, 800), (1920, 1080)]:
        page.set_viewport_size({"width": width, "height": height})
        for field in ("#files input", "#upload select"):
            assert page.locator(field).evaluate(ROOM) >= 1, (field, width)
