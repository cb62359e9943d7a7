"""While saving fails, the page says whether a request has acted."""

import resource

import pytest
from browsing import PAUSED, answer, button, finish
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it needs Linux")
def test_on_a_full_disk_what_was_done_is_called_done(rig, page):
    web, reply = Web(rig, command="serve"), page.locator("#reply")
    finish(web, "done", EXAMPLE)
    web.submit("ann", LINES, PAUSED)
    web.limit_files(1)
    page.goto(f"{web.url}?name=ann")
    button(page, "Step").click()
    expect(reply).to_contain_text("Done: the control was obeyed, but that is not saved")
    expect(page.locator("#facts")).to_contain_text("Round 1 of")

    page.goto(f"{web.url}?name=done")
    button(page, "Play again").click()
    expect(reply).to_contain_text("Not done: the guide was not played")
    answer(page, button(page, "Remove"), accept=True)
    expect(page).to_have_url(f"{web.url}?standings")
    expect(reply).to_contain_text("Done: 'done' is removed, but that is not saved")


def test_an_upload_that_began_but_is_not_saved_leaves_the_form(served, page):
    words = "the run has begun, but that is not saved: the disk is full"

    def fail_to_save(route):  # a real disk would have to fill between the request's two saves
        assert route.fetch().status == 202
        headers = {"Content-Type": "text/plain", "X-Control-Sent": "true"}
        route.fulfill(status=507, headers=headers, body=words)

    page.route("**/api/tournaments/*", fail_to_save)
    page.goto(f"{served.url}?standings")
    page.locator("textarea").fill("A Y")
    button(page, "Play").click()
    expect(page.locator("#reply")).to_have_text(f"Done: {words}")
    expect(page.locator("#move .verdict")).to_have_text("guide wins by 7")
    expect(page.locator("textarea")).to_have_value("")
