"""No request outlives its answer, and no button has two under way."""

import signal

import pytest
from browsing import PAUSED, answer, button, finish, hold, poll_again, wait
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect

LINES = random_lines(1000)
NO_ANSWER = "Not confirmed: no answer in 6 s"
WRITES = ["**/api/tournaments/*", "**/again/*", "**/control?*", "**/control/all"]


def runs(web):
    names = [entry["name"] for entry in web.get("/api/tournaments")]
    return {name: (web.entry(name)["state"]["run"], web.entry(name)["scored"]) for name in names}


def open_a_tab_for_each_write(web, page):
    finish(web, "done", EXAMPLE)
    web.submit("ann", LINES, PAUSED)
    places = dict.fromkeys(["Remove", "Play again"], "?name=done") | {"Step": "?name=ann"}
    places |= dict.fromkeys(["Resume all", "Play a generated guide"], "?standings")
    tabs = {name: page.context.browser.new_page() for name in places}  # with connections of its own
    for name, tab in tabs.items():
        tab.on("dialog", lambda question: question.accept())
        tab.goto(web.url + places[name])
        expect(button(tab, name)).to_be_enabled()
    return tabs


def press_all_and_wait_for_no_answer(tabs):
    for name, tab in tabs.items():
        button(tab, name).click()
    for tab in tabs.values():
        expect(tab.get_by_text(NO_ANSWER)).to_be_visible()


@pytest.fixture
def tabs(web, page):
    tabs = open_a_tab_for_each_write(web, page)
    yield tabs
    for tab in tabs.values():
        tab.close()


def test_a_write_that_the_network_held_up_is_refused(web, tabs):
    before, held = runs(web), {}
    for tab in tabs.values():
        for pattern in WRITES:
            tab.route(pattern, lambda route: held.update({route.request.frame.page: route}))
    press_all_and_wait_for_no_answer(tabs)
    for tab, route in held.items():
        with tab.expect_response(route.request.url) as late:
            route.continue_()
        assert late.value.status == 504
    assert (len(held), runs(web)) == (len(tabs), before)


def test_a_write_that_waited_for_a_suspended_server_is_refused(web, tabs):
    before, statuses = runs(web), []
    for tab in tabs.values():
        tab.on("response", lambda r: r.request.method != "GET" and statuses.append(r.status))
    web.process.signal(signal.SIGSTOP)
    press_all_and_wait_for_no_answer(tabs)
    web.process.signal(signal.SIGCONT)
    wait(tabs["Step"], lambda: len(statuses) == len(tabs))
    assert (set(statuses), runs(web)) == ({504}, before)


def test_a_deadline_does_not_depend_on_the_browsers_clock(served, page):
    finish(served, "ann", EXAMPLE)
    page.clock.set_fixed_time("2001-01-01")
    page.goto(f"{served.url}?name=ann")
    answer(page, button(page, "Remove"), accept=True)
    expect(page.get_by_text("Waiting for a tournament")).to_be_visible()


def test_a_key_that_is_held_down_sends_one_request_at_a_time(web, page):
    web.submit("ann", LINES, PAUSED)
    page.goto(f"{web.url}?name=ann")
    button(page, "Step").focus()
    held = hold(page, "**/control?*")
    for _ in range(50):
        page.keyboard.down("Enter")
    poll_again(page)
    assert len(held) == 1
    held[0].continue_()
    expect(page.locator("#facts")).to_contain_text("Round 1 of")
    expect(button(page, "Step")).to_be_enabled()
    page.keyboard.down("Enter")
    wait(page, lambda: len(held) == 2)
    expect(page.locator("#notice")).to_be_hidden()


def test_a_refusal_outlasts_the_change_of_run_that_caused_it(web, page):
    web.submit("ann", LINES, PAUSED)
    page.clock.install()
    page.goto(f"{web.url}?name=ann")
    held = hold(page, "**/control?*")
    button(page, "Step").click()
    views = hold(page, "**/view*")
    wait(page, lambda: held and views)
    web.steer("ann", "stop")
    web.submit("ann", EXAMPLE, PAUSED)
    held[0].continue_()
    words = "Not done: that run is no longer the one that is playing"
    expect(page.locator("#reply")).to_have_text(words)
    page.unroute_all()
    expect(page.locator("#facts")).to_contain_text("Round 0 of 3")
    page.clock.run_for(3000)
    assert page.locator("#reply").inner_text() == words
