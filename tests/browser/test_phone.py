"""The scoreboard under a finger."""

import pytest
from browsing import IS_IN_SIGHT, PAUSED, answer, button, finish, overlap, wait
from oracle import random_lines
from playwright.sync_api import expect

LINES = random_lines(1000)
SIZES = [(320, 568), (568, 320), (390, 844), (750, 342), (667, 331), (1024, 768), (1280, 720)]
# Scroll until the plot begins under the status bar, or until only its top is on the screen.
SCROLL_PLOT = """(plot, up) => {
    const { top, bottom } = plot.getBoundingClientRect();
    scrollBy(0, up ? bottom - 160 : top - innerHeight + 40);
    const now = plot.getBoundingClientRect();
    return { x: now.left + now.width / 2, y: up ? now.bottom - 30 : now.top + 20 };
}"""


def resize(page, size):
    page.set_viewport_size(dict(zip(["width", "height"], size, strict=True)))


def buttons_on_screen(page):
    """Each button's box in the window, by its text."""
    return page.get_by_role("button").evaluate_all(
        """buttons => Object.fromEntries(buttons.map(
            (each) => [each.textContent, each.getBoundingClientRect().toJSON()]))"""
    )


def assert_none_took_anothers_place(before, after):
    pairs = [(old, new) for old in before for new in after if old != new]
    assert [(old, new) for old, new in pairs if overlap(before[old], after[new])] == []


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_a_tap_shows_both_the_point_and_its_read_out_and_moves_nothing(served, phone, size):
    finish(served, "ann", LINES)
    resize(phone, size)
    plot, read_out = phone.get_by_role("slider"), phone.locator("#probe")
    for up in (True, False):
        phone.goto(f"{served.url}?name=ann")
        expect(phone.locator("#move .recent li")).to_have_count(5)
        heights = [each.bounding_box()["height"] for each in (plot, read_out)]
        phone.touchscreen.tap(**plot.evaluate(SCROLL_PLOT, up))
        expect(read_out).to_contain_text("Round 4")
        assert phone.locator("#needle").count() == 1
        assert [each.evaluate(IS_IN_SIGHT) for each in (plot, read_out)] == [True, True]
        assert [each.bounding_box()["height"] for each in (plot, read_out)] == pytest.approx(
            heights
        )


def test_a_scroll_that_starts_on_the_chart_looks_nothing_up(served, phone):
    finish(served, "ann", LINES)
    phone.goto(f"{served.url}?name=ann")
    expect(phone.locator("#move .recent li")).to_have_count(5)
    plot, requests = phone.get_by_role("slider"), []
    phone.on("request", lambda request: requests.append(request.url))
    plot.scroll_into_view_if_needed()
    before, top = phone.evaluate("scrollY"), plot.bounding_box()["y"]
    screen = phone.context.new_cdp_session(phone)
    for kind, down in [("touchStart", 10), *(("touchMove", y) for y in range(15, 120, 10))]:
        points = [{"x": 200, "y": top + down}]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    wait(phone, lambda: phone.evaluate("scrollY") < before)
    with phone.expect_request("**/view*"):
        pass
    assert [url for url in requests if "/round/" in url] == []
    expect(phone.locator("#needle")).to_have_count(0)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_no_button_appears_where_another_was_when_a_run_ends_or_starts(served, phone, size):
    """A press also scrolls to the next step. Then the place that matters is under the finger."""
    served.submit("ann", ["A Y"], PAUSED)
    resize(phone, size)
    phone.goto(f"{served.url}?name=ann")
    for ending in ("stopped", "finished"):
        button(phone, "Stop").scroll_into_view_if_needed()
        playing = buttons_on_screen(phone)
        if ending == "stopped":
            answer(phone, button(phone, "Stop"), accept=True)
            wait(phone, lambda: button(phone, "Play again").evaluate(IS_IN_SIGHT))
            playing = {"Stop": playing["Stop"]}
        else:
            served.steer("ann", "step")
        expect(phone.locator("#phase")).to_have_text(ending)
        assert_none_took_anothers_place(playing, buttons_on_screen(phone))

        phone.locator("#replay").get_by_label("Start paused").check()
        button(phone, "Play again").scroll_into_view_if_needed()
        pressed = {"Play again": buttons_on_screen(phone)["Play again"]}
        button(phone, "Play again").tap()
        expect(phone.locator("#phase")).to_have_text("paused")
        wait(phone, lambda: button(phone, "Resume").evaluate(IS_IN_SIGHT))
        assert_none_took_anothers_place(pressed, buttons_on_screen(phone))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_a_reply_is_in_view_and_neither_covers_nor_moves_a_button(served, phone, size):
    served.submit("ann", LINES, PAUSED)
    resize(phone, size)
    phone.goto(f"{served.url}?name=ann")
    words = "the producer did not confirm; may this login publish controls?"
    refusal = {"status": 409, "content_type": "text/plain", "body": words}
    phone.route("**/control?*", lambda route: route.fulfill(**refusal))
    button(phone, "Stop").scroll_into_view_if_needed()
    before = buttons_on_screen(phone)
    button(phone, "Step").tap()
    expect(reply := phone.locator("#reply")).to_contain_text(words)
    box = reply.bounding_box()
    assert 0 <= box["y"] < size[1] - box["height"]
    assert buttons_on_screen(phone) == before
    assert [name for name in before if overlap(before[name], box)] == []


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_the_races_buttons_stay_put_from_its_start_to_its_end(served, phone, size):
    for name in ("ann", "bob"):
        served.submit(name, LINES[:20], "rate=25&paused=true")
    resize(phone, size)
    phone.goto(f"{served.url}?standings")
    (resume := button(phone, "Resume all")).scroll_into_view_if_needed()
    before = resume.bounding_box()
    resume.tap()
    expect(phone.locator("#race h2")).to_have_text("Last race by the sum after round 20")
    expect(resume).to_be_disabled()
    assert resume.bounding_box() == before


def test_no_field_is_so_small_that_ios_zooms_in(served, phone):
    finish(served, "ann", LINES)
    phone.goto(f"{served.url}?name=ann")
    expect(button(phone, "Play again")).to_be_visible()
    phone.locator("[type=file]").set_input_files(__file__)
    sizes = phone.locator("input, select, textarea").evaluate_all(
        "fields => fields.map((field) => parseFloat(getComputedStyle(field).fontSize))"
    )
    assert min(sizes) >= 16
