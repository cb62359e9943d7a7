"""What each address shows, the menu of tournaments, and a reverse proxy."""

import json
import signal

from browsing import PAUSED, behind_nginx, button, finish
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


def test_the_bare_address_keeps_following_what_is_live(served, page):
    player, racers = page.locator("#move .player:visible"), page.locator("#race tbody a")
    page.goto(address := f"{served.url}?utm_source=x&name=")
    expect(page.get_by_text("Waiting for a tournament")).to_be_visible()
    finish(served, "yesterday", EXAMPLE)
    expect(player).to_have_text("yesterday")
    page.reload()
    page.locator("#move .total").click()  # which chooses nothing
    served.submit("ann", LINES, "rate=1")
    expect(player).to_have_text("ann")
    served.submit("bob", LINES, "rate=1")
    expect(racers).to_have_text(["ann", "bob"])
    for name in ("ann", "bob"):
        served.steer(name, "rate", "max")
    expect(page.locator("#race h2")).to_have_text("Last race by the sum after round 1,000")
    served.submit("cy", LINES, PAUSED)
    expect(player).to_have_text("cy")
    assert page.url == address


def test_the_bare_address_finds_the_run_that_a_restart_resumes(rig, page):
    web = Web(rig, command="serve")
    web.submit("ann", LINES, PAUSED)
    finish(web, "newer", EXAMPLE)
    web.restart(signal.SIGTERM)
    page.goto(web.url)
    expect(page.locator("#phase")).to_have_text("paused")
    expect(page.locator("#move .player")).to_have_text("ann")


def test_using_the_page_ends_the_following_and_back_returns_to_it(served, page):
    page.goto(served.url)
    page.locator("textarea").fill("A Y")
    served.submit("ann", LINES, PAUSED)
    expect(page.locator("#race tbody a")).to_have_text(["ann"])
    expect(page.locator("textarea")).to_be_focused()
    assert page.url == f"{served.url}?standings"
    page.go_back()
    button(page, "Step").click()
    served.submit("bob", LINES, PAUSED)
    expect(page.locator("#tournaments option")).to_have_text(["ann ● live", "bob ● live"])
    expect(page.locator("#facts")).to_contain_text("Round 1 of")
    assert page.url == f"{served.url}?name=ann"
    page.go_back()
    expect(page.locator("#race tbody a")).to_have_text(["ann", "bob"])
    assert page.url == served.url


def test_without_controls_none_are_offered_and_the_reason_is_given(mosquitto, page):
    mosquitto.produce(LINES, "--paused")
    page.goto(f"{Web(mosquitto, '--no-controls').url}?name=default")
    expect(page.locator("#controls-notice")).to_contain_text("--controls")
    expect(page.get_by_role("button")).to_have_count(0)
    page.get_by_role("link", name="Standings").click()
    expect(page.locator("#race tbody a")).to_have_text(["default"])
    expect(page.locator("#server-notes")).to_contain_text("--controls")
    expect(page.get_by_role("button")).to_have_count(0)
