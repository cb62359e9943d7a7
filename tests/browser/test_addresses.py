"""What each address shows, the menu of tournaments, and a reverse proxy."""

import json

from browsing import behind_nginx
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)


def test_the_menu_works_on_a_phone_and_markup_from_the_broker_stays_text(rig, mosquitto, page):
    long_name, markup = "c" * 64, "<img src=x onerror=alert(1)>"
    mosquitto.rps("play", rig.guide(LINES), "--name", long_name).ends()
    mosquitto.rps("play", rig.guide(EXAMPLE)).ends()
    state = mosquitto.retained()["rps/default/state"] | {
        "phase": "failed",
        "reason": markup,
        "started_at": 0,
        "seal": None,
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


def test_a_name_that_cannot_be_shown_is_explained_with_a_way_back(mosquitto, page):
    web, bad_name = Web(mosquitto, "--name", "east"), "a name has 1 to 64 letters"
    for name, words in [("a b", bad_name), ("cup.", bad_name), ("west", "shows only 'east'")]:
        page.goto(f"{web.url}?name={name}")
        expect(page.locator("#empty")).to_contain_text(words)
        expect(page.locator("#notice")).to_be_hidden()
        page.get_by_role("link", name="Standings").click()
        expect(page.get_by_text("Waiting for a tournament")).to_be_visible()


def test_eight_tabs_work_behind_a_plain_nginx_on_another_port(rig, page):
    web = Web(rig, command="serve")
    host = behind_nginx(rig, web)
    tabs = [page, *(page.context.new_page() for _ in range(7))]
    for tab in tabs:
        tab.goto(f"http://{host}/")
        expect(tab.get_by_text("Waiting for a tournament")).to_be_visible()
    page.locator("[type=file]").set_input_files(rig.guide(["A Y"] * 300_000))
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#files .fault")).to_contain_text("client_max_body_size")
    page.get_by_role("button", name="Play a generated guide").click()
    tabs[-1].get_by_role("button", name="Pause").click()
    for tab in tabs:
        expect(tab.locator("#phase")).to_have_text("paused")
    web.process.kill()
    expect(page.locator("#notice")).to_contain_text("server is away")


def test_without_controls_none_are_offered_and_the_reason_is_given(mosquitto, page):
    mosquitto.produce(LINES, "--paused")
    page.goto(f"{Web(mosquitto, '--no-controls').url}?name=default")
    expect(page.locator("#controls-notice")).to_contain_text("--controls")
    expect(page.get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="Standings").click()
    expect(page.locator("#race tbody a")).to_have_text(["default"])
    expect(page.locator("#server-notes")).to_contain_text("--controls")
    expect(page.get_by_role("button")).to_have_count(0)
