"""After a press, the next button is in sight and within reach of the keyboard."""

import pytest
from browsing import IS_IN_SIGHT, PAUSED, answer, button, finish, wait
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect

LINES = random_lines(1000)


def expect_in_sight(page, name):
    wait(page, lambda: button(page, name).evaluate(IS_IN_SIGHT))


def test_a_phone_shows_play_again_after_stop_and_resume_after_a_paused_start(web, phone):
    web.submit("ann", LINES, PAUSED)
    phone.goto(f"{web.url}?name=ann")
    answer(phone, button(phone, "Stop"), accept=True)
    expect_in_sight(phone, "Play again")
    phone.locator("#replay").get_by_label("Start paused").check()
    button(phone, "Play again").tap()
    expect_in_sight(phone, "Resume")


@pytest.mark.parametrize(
    ("place", "next_step"), [("name=ann", "Resume"), ("standings", "Resume all")]
)
def test_a_phone_shows_the_way_to_resume_after_a_paused_upload(web, phone, place, next_step):
    for number in range(5):
        finish(web, f"earlier-{number}", EXAMPLE)
    phone.goto(f"{web.url}?{place}")
    phone.locator("#upload").get_by_label("Start paused").check()
    button(phone, "Play a generated guide").tap()
    expect_in_sight(phone, next_step)


def test_play_again_hands_the_focus_to_the_controls(web, page):
    finish(web, "ann", EXAMPLE)
    page.goto(f"{web.url}?name=ann")
    page.locator("#replay").get_by_label("Start paused").check()
    button(page, "Play again").press("Enter")
    expect(page.get_by_role("group", name="Actions")).to_be_focused()
    page.keyboard.press("Tab")
    expect(button(page, "Pause")).to_be_focused()


def test_play_again_is_not_offered_for_a_run_with_the_users_own_scorer(web, page):
    web.submit("ann", EXAMPLE)  # so the server has the guide
    web.entry("ann", lambda entry: entry["result"] and not entry["live"])
    web.broker.play(EXAMPLE, "--name", "ann", "--without", "move", "--timeout", 1).ends(4)
    page.goto(f"{web.url}?name=ann")
    expect(page.locator("#replay-hint")).to_contain_text("with “--without move”.")
    expect(page.get_by_role("button")).to_have_text(["Remove"])
