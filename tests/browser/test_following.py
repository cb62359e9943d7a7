"""`/` moves when a run begins to play, and at no other time."""

import signal

import pytest
from browsing import PAUSED, button, finish, poll_again
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)


def expect_to_stay_on(page, name, phase):
    expect(page.locator("#move .player:visible")).to_have_text(name)
    expect(page.locator("#phase")).to_have_text(phase)
    poll_again(page)
    assert page.locator("#move .player:visible").all_inner_texts() == [name]


def race_to_the_end(web, page):
    for name in ("ann", "bob"):
        web.submit(name, LINES, "rate=1")
    expect(page.locator("#members a")).to_have_text(["ann", "bob"])
    for name in ("ann", "bob"):
        web.steer(name, "rate", "max")
    expect(page.locator("#race h2")).to_have_text("Last race by the sum after round 1,000")


def test_it_follows_each_run_however_short_and_keeps_the_rest_of_its_address(served, page):
    page.goto(address := f"{served.url}?utm_source=x&name=")
    expect(page.get_by_text("Waiting for a tournament")).to_be_visible()
    for name in ("first", "second"):
        finish(served, name, EXAMPLE)
        expect_to_stay_on(page, name, "finished")
    page.locator("#move .total").click()  # which chooses nothing
    race_to_the_end(served, page)
    assert page.url.startswith(f"{address}&race=ann.")
    served.submit("cy", LINES, PAUSED)
    page.reload()
    expect(page.locator("#others a:visible")).to_have_text(["cy"])
    served.steer("cy", "resume")
    expect_to_stay_on(page, "cy", "playing")
    assert page.url == address


@pytest.mark.parametrize("phase", ["interrupted", "stopped"])
def test_it_does_not_go_back_to_the_last_race_when_a_run_is_cut_short(web, page, phase):
    page.goto(web.url)
    race_to_the_end(web, page)
    producer = web.broker.produce(LINES, "--name", "tonight", "--rate", 20)
    expect_to_stay_on(page, "tonight", "playing")
    producer.kill() if phase == "interrupted" else web.steer("tonight", "stop")
    expect_to_stay_on(page, "tonight", phase)
    page.reload()
    expect_to_stay_on(page, "tonight", phase)


def test_each_result_stays_although_another_guide_is_waiting_or_is_newer(web, page):
    page.goto(web.url)
    web.submit("final", LINES, PAUSED)
    expect_to_stay_on(page, "final", "paused")
    web.submit("warmup", LINES, "rate=5")
    for name in ("warmup", "final"):
        web.steer(name, "resume")
        expect_to_stay_on(page, name, "playing")
        web.steer(name, "rate", "max")
        expect_to_stay_on(page, name, "finished")
        page.reload()
        expect_to_stay_on(page, name, "finished")


def test_an_outage_neither_moves_it_nor_makes_a_race_with_a_dead_run(mosquitto, page):
    mosquitto.consumers()
    mosquitto.produce(LINES, "--name", "dead", "--rate", 5).says("playing").kill()
    web = Web(mosquitto)
    web.entry("dead", lambda entry: entry["phase"] == "interrupted")
    mosquitto.produce(LINES, "--name", "live", "--rate", 5)
    page.goto(web.url)
    (standings := page.context.new_page()).goto(f"{web.url}?standings")
    expect_to_stay_on(page, "live", "playing")
    mosquitto.process.kill()
    expect_to_stay_on(page, "live", "unknown")
    expect(standings.locator("#notice")).to_contain_text("The broker is away")
    assert "dead" not in standings.locator("#race tbody a").all_inner_texts()
    mosquitto.start()
    expect_to_stay_on(page, "live", "playing")
    assert (page.url, standings.url) == (web.url, f"{web.url}?standings")


def test_a_restart_of_the_server_does_not_move_it(web, page):
    web.submit("waiting", LINES, PAUSED)
    finish(web, "done", EXAMPLE)
    page.goto(web.url)
    expect_to_stay_on(page, "done", "finished")
    web.restart(signal.SIGTERM)
    web.entry("waiting", lambda entry: entry["live"])
    expect_to_stay_on(page, "done", "finished")


def test_the_next_run_of_a_loop_does_not_take_a_result_off_the_screen(web, page):
    web.broker.produce(EXAMPLE, "--name", "demo", "--loop")
    page.goto(web.url)
    expect(page.locator("#move .player:visible")).to_have_text("demo")
    finish(web, "ann", EXAMPLE)
    expect_to_stay_on(page, "ann", "finished")
    run = web.entry("demo")["state"]["run"]
    web.entry("demo", lambda entry: entry["state"]["run"] != run)
    expect_to_stay_on(page, "ann", "finished")


def test_it_chooses_again_when_its_tournament_is_removed(served, page):
    for name in ("ann", "bob"):
        finish(served, name, EXAMPLE)
    page.goto(served.url)
    expect_to_stay_on(page, "bob", "finished")
    assert served.request("DELETE", "/api/tournaments/bob")[0] == 204
    expect_to_stay_on(page, "ann", "finished")


def test_a_click_on_the_chart_says_that_the_following_has_stopped_with_a_way_back(web, page):
    finish(web, "ann", LINES)
    page.goto(web.url)
    way_back, chart = page.get_by_role("link", name="Follow live"), page.get_by_role("slider")
    expect_to_stay_on(page, "ann", "finished")
    expect(page.get_by_text("Following live")).to_be_visible()
    expect(way_back).to_be_hidden()
    box = chart.bounding_box()
    chart.click()
    expect(page.get_by_text("Not following")).to_be_visible()
    assert (chart.bounding_box(), page.url) == (box, f"{web.url}?name=ann")
    web.submit("bob", LINES, "rate=1")
    expect_to_stay_on(page, "ann", "finished")
    way_back.click()
    expect_to_stay_on(page, "bob", "playing")
    assert page.url == web.url


def test_using_a_field_or_a_button_ends_the_following_and_back_returns_to_it(served, page):
    page.goto(served.url)
    page.locator("textarea").fill("A Y")
    served.submit("ann", LINES, "rate=1")
    expect(page.locator("#race tbody a")).to_have_text(["ann"])
    expect(page.locator("textarea")).to_be_focused()
    assert page.url == f"{served.url}?standings"
    page.go_back()
    button(page, "Resume").click()
    served.submit("bob", LINES, "rate=1")
    expect_to_stay_on(page, "ann", "playing")
    assert page.url == f"{served.url}?name=ann"
    page.go_back()
    expect(page.locator("#members a")).to_have_text(["ann", "bob"])
