"""Everything on a board is about one run, and says why when that run does not move."""

import signal

from browsing import PAUSED, button, edit_views, finish, wait
from oracle import EXAMPLE, random_lines, running, true_rows
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)


def test_the_last_result_has_no_alert_of_a_later_run_and_gives_way_to_a_newer_result(served, page):
    finish(served, "ann", EXAMPLE)
    served.submit("ann", LINES, f"{PAUSED}&replace=true")
    served.steer("ann", "stop")
    page.goto(f"{served.url}?name=ann")
    expect(page.locator("#notice")).to_contain_text("No result: stopped by a control")
    page.get_by_role("link", name="See the last finished result").click()
    expect(page.locator("#facts")).to_have_text("Round 3 of 3")
    expect(page.locator("#notice")).to_be_hidden()
    finish(served, "ann", LINES)
    expect(page.locator("#facts")).to_have_text("Round 1,000 of 1,000")
    expect(page.get_by_role("link", name="See the current run")).to_be_hidden()


def test_a_stopped_board_counts_the_scored_rounds_in_its_status_and_its_reason(mosquitto, page):
    scorer = mosquitto.consumers()["move"]
    mosquitto.produce(LINES, "--paused", "--skip-to", 36)
    web = Web(mosquitto)
    web.entry("default", lambda entry: entry["state"]["scored"] == 36)
    scorer.signal(signal.SIGSTOP)
    web.steer("default", "skip-to", 70)
    web.entry("default", lambda entry: entry["state"]["sent"] == 70)
    web.steer("default", "stop")
    page.goto(f"{web.url}?name=default")
    expect(page.locator("#facts")).to_have_text("Round 36 of 1,000")
    expect(page.locator("#notice")).to_contain_text("after 36 of 1,000 rounds")


def test_a_step_without_scorers_says_what_it_waits_for(mosquitto, page):
    mosquitto.produce(LINES, "--paused")
    page.goto(f"{Web(mosquitto).url}?name=default")
    button(page, "Step").click()
    waiting = "Waiting for the move scorer and the outcome scorer."
    expect(page.locator("#notice")).to_have_text(waiting)


def test_rounds_that_the_server_has_read_need_no_broker(mosquitto, page):
    mosquitto.play(LINES).ends()
    web = Web(mosquitto)
    page.goto(f"{web.url}?name=default")
    expect(page.locator("#move .recent li")).to_have_count(5)  # the log has been read
    mosquitto.process.kill()
    expect(page.locator("#notice")).to_contain_text("The broker is away")
    page.get_by_role("slider").press("End")
    expect(page.locator("#probe b")).to_contain_text("Round 1,000:")
    assert web.rows("default") == true_rows(LINES)


def test_after_a_restart_a_kept_run_is_resuming_and_cannot_be_removed(rig, page):
    web, seen = Web(rig, "--data", rig.folder / "data", command="serve"), set()
    web.submit("ann", LINES, PAUSED)
    web.restart(signal.SIGTERM)
    page.goto(f"{web.url}?standings")
    visible = page.locator("#standings .badge:visible, #standings td button:visible")
    wait(page, lambda: seen.update(visible.all_text_contents()) or "paused" in seen)
    assert seen <= {"resuming", "paused"}


def test_the_last_result_is_shown_without_its_guide_and_its_absence_is_named(mosquitto, page):
    mosquitto.play(EXAMPLE).ends()
    for name in ("default", "new"):
        mosquitto.produce(EXAMPLE, "--paused", "--name", name)
    web = Web(mosquitto)
    page.goto(f"{web.url}?name=default")
    page.get_by_role("link", name="See the last finished result").click()
    expect(page.locator("#outcome .verdict")).to_have_text("Opponent wins by 3")
    expect(page.locator("#log")).to_have_text("this server does not have the guide of this run")
    expect(page.get_by_role("link", name="Rounds as CSV")).to_be_disabled()
    expect(page.get_by_role("slider")).to_be_hidden()
    expect(page.get_by_text("Point or tap")).to_be_hidden()
    page.goto(f"{web.url}?name=new&result=last")
    expect(page.get_by_text("There is no finished result")).to_be_visible()


def test_a_stopped_run_shows_the_totals_that_were_checked(served, page):
    served.submit("ann", LINES, PAUSED)
    served.steer("ann", "skip-to", 10)
    served.entry("ann", lambda entry: entry["state"]["scored"] == 10)
    served.steer("ann", "stop")
    edit_views(page, lambda view: view["board"].update(scores={"move": None, "outcome": None}))
    page.goto(f"{served.url}?name=ann")
    for name in ("move", "outcome"):
        expect(page.locator(f"#{name} .total")).to_have_text(str(running(LINES, name)[10][0]))
