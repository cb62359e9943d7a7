"""What the scoreboard says when a proxy, the server or its own script is in the way."""

import pytest
from browsing import PAUSED, answer, behind_nginx, button, edit_views, finish, hold, wait
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)
MEMBERS_ONLY = "limit_except GET { auth_basic club; }"
NEEDS_PASSWORD = "this needs a user name and password"


def test_it_works_at_an_address_with_a_password_and_in_safari_15(rig, served, page):
    host = behind_nginx(rig, served, "auth_basic club;")
    page.add_init_script("delete AbortSignal.timeout")
    page.goto(f"http://ann:secret@{host}/")
    button(page, "Play a generated guide").click()
    button(page, "Pause").click()
    expect(page.locator("#phase")).to_have_text("paused")
    page.get_by_role("link", name="Standings").click()
    expect(page.locator("#race tbody a")).to_have_text(["random"])


def test_a_visitor_without_the_password_is_told_so_and_goes_on_watching(rig, served, stranger):
    page = stranger
    finish(served, "done", EXAMPLE)
    served.submit("ann", LINES, PAUSED)
    page.goto(f"http://{behind_nginx(rig, served, MEMBERS_ONLY)}/?standings")
    button(page, "Play a generated guide").click()
    expect(page.locator("#fault")).to_contain_text(NEEDS_PASSWORD)
    answer(page, button(page, "Remove done"), accept=True)
    expect(page.locator("#reply")).to_contain_text(f"Not done: {NEEDS_PASSWORD}")
    page.get_by_role("link", name="ann").click()
    button(page, "Step").click()
    expect(page.locator("#reply")).to_contain_text(f"Not done: {NEEDS_PASSWORD}")
    served.steer("ann", "step")
    expect(page.locator("#facts")).to_contain_text("Round 1 of")
    expect(page.locator("#notice")).to_be_hidden()


def test_a_control_is_not_aborted_while_the_browser_may_be_asking_for_a_password(served, page):
    served.submit("ann", LINES, PAUSED)
    page.goto(f"{served.url}?name=ann")
    held, failed = hold(page, "**/control?*"), []
    page.on("requestfailed", lambda request: failed.append(request.url))
    button(page, "Step").click()
    expect(page.locator("#reply")).to_have_text("Not confirmed: no answer in 6 s")
    with page.expect_response("**/control?*") as late:
        held[0].continue_()
    assert [url for url in failed if "control" in url] == []
    assert (late.value.ok, served.entry("ann")["state"]["sent"]) == (False, 0)  # it has expired


@pytest.mark.parametrize(
    ("status", "kind", "words"),
    [
        (401, "text/html", NEEDS_PASSWORD),
        (401, "text/plain", "cannot be updated: its own words"),
        (403, "text/html", "a proxy answered in place of the server, with status 403"),
        (200, "text/html", "a proxy answered in place of the server, with status 200"),
        (429, "text/plain", "cannot be updated: its own words"),
    ],
)
def test_a_refused_view_is_not_called_an_outage(served, page, status, kind, words):
    refusal = {"status": status, "content_type": kind, "body": "its own words"}
    page.route("**/view*", lambda route: route.fulfill(**refusal))
    page.goto(served.url)
    expect(page.locator("#notice")).to_contain_text(words)
    page.unroute_all()
    expect(page.locator("#notice")).to_be_hidden()


@pytest.mark.parametrize("lacking", ["AbortController", "Element.prototype.getClientRects"])
def test_an_error_in_the_script_is_not_called_an_outage(served, browser, lacking):
    with browser.new_page() as page:  # the usual one fails the test on such an error
        page.add_init_script(f"delete window.{lacking}")
        page.goto(served.url)
        expect(page.locator("#notice")).to_contain_text("script has failed")


def test_a_request_that_the_server_sent_on_is_not_confirmed_and_never_not_done(served, page):
    def unconfirmed(route):
        headers = {"Content-Type": "text/plain", "X-Control-Sent": "true"}
        route.fulfill(status=503, headers=headers, body="the broker does not answer")

    finish(served, "ann", EXAMPLE)
    for pattern in ("**/api/tournaments/*", "**/again/*"):
        page.route(pattern, unconfirmed)
    words = "Not confirmed: the broker does not answer"
    page.goto(f"{served.url}?name=ann")
    button(page, "Play again").click()
    expect(page.locator("#reply")).to_have_text(words)
    page.get_by_role("link", name="Standings").click()
    answer(page, button(page, "Remove ann"), accept=True)
    expect(page.locator("#reply")).to_have_text(words)
    page.locator("textarea").fill("A Y")
    button(page, "Play").click()
    expect(page.locator("#fault")).to_have_text(words)


def test_remove_and_play_again_name_the_run_that_was_on_the_screen(served, page):
    def play_another_and_accept(question):
        finish(served, "ann", ["A Y"])
        question.accept()

    first = finish(served, "ann", EXAMPLE)["run"]
    removals, replays = hold(page, "**/api/tournaments/*"), hold(page, "**/again/*")
    page.goto(f"{served.url}?name=ann")
    button(page, "Play again").click()
    page.once("dialog", play_another_and_accept)
    button(page, "Remove").click()
    second = served.result("ann")["run"]
    page.get_by_role("link", name="Standings").click()
    expect(page.locator("#results td.sum")).to_have_text(["12"])
    answer(page, button(page, "Remove ann"), accept=True)
    wait(page, lambda: len(removals) == 2)
    runs = [each.request.url.partition("run=")[2] for each in replays + removals]
    assert runs == [first, first, second]


def test_a_failure_to_save_is_an_alert_on_the_standings_and_on_a_board(served, page):
    finish(served, "ann", EXAMPLE)
    failing = {"storage_failing": True, "storage_notice": "cannot save: the disk is full"}
    edit_views(page, lambda view: view.update(failing))
    for address in ("?standings", "?name=ann"):
        page.goto(served.url + address)
        expect(page.get_by_role("alert")).to_have_text(["cannot save: the disk is full"])
        expect(page.get_by_text("the disk is full")).to_have_count(1)
    failing.clear()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_look_up_or_a_download_that_fails_says_why(mosquitto, page):
    mosquitto.play(LINES).ends()
    web, reply = Web(mosquitto), page.locator("#reply")
    page.goto(f"{web.url}?name=default")
    expect(page.locator("#move .recent li")).to_have_count(5)  # the log has been read
    page.get_by_role("slider").press("Home")
    expect(page.locator("#probe b")).to_contain_text("Round 1:")
    web.process.kill()
    page.keyboard.press("ArrowRight")
    expect(reply).to_have_text("Round 2 cannot be shown: the server did not answer")
    expect(page.locator("#probe")).not_to_contain_text("Round 1:")
    page.get_by_role("link", name="Rounds as CSV").click()
    expect(reply).to_have_text("No CSV: the server did not answer")
