"""The scoreboard under a finger."""

import pytest
from browsing import PAUSED, answer, button, finish, overlap, wait
from oracle import random_lines
from playwright.sync_api import expect

LINES = random_lines(1000)


@pytest.mark.parametrize("size", [(320, 568), (390, 844), (844, 390)], ids=str)
def test_a_tap_opens_the_read_out_beside_the_plot_and_another_closes_it(served, phone, size):
    finish(served, "ann", LINES)
    phone.set_viewport_size(dict(zip(["width", "height"], size, strict=True)))
    phone.goto(f"{served.url}?name=ann")
    expect(phone.locator("#move .recent li")).to_have_count(5)
    plot, read_out = phone.get_by_role("slider"), phone.locator("#probe")
    plot.tap()
    expect(read_out).to_contain_text("Round 4")
    assert not overlap(read_out.bounding_box(), plot.bounding_box())
    read_out.tap()
    expect(read_out).to_be_hidden()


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
    expect(phone.locator("#probe")).to_be_hidden()


@pytest.mark.parametrize("width", [320, 390, 820, 900, 1024, 1280])
@pytest.mark.parametrize("ending", ["stop", "finish"])
def test_remove_does_not_appear_where_stop_was(served, phone, width, ending):
    served.submit("ann", ["A Y"], PAUSED)
    phone.set_viewport_size({"width": width, "height": 700})
    phone.goto(f"{served.url}?name=ann")
    button(phone, "Stop").scroll_into_view_if_needed()
    stop = button(phone, "Stop").bounding_box()
    if ending == "stop":
        answer(phone, button(phone, "Stop"), accept=True)
    else:
        served.steer("ann", "step")
    expect(button(phone, "Play again")).to_be_visible()
    assert not overlap(stop, button(phone, "Remove").bounding_box())


def test_no_field_is_so_small_that_ios_zooms_in(served, phone):
    finish(served, "ann", LINES)
    phone.goto(f"{served.url}?name=ann")
    expect(button(phone, "Play again")).to_be_visible()
    phone.locator("[type=file]").set_input_files(__file__)
    sizes = phone.locator("input, select, textarea").evaluate_all(
        "fields => fields.map((field) => parseFloat(getComputedStyle(field).fontSize))"
    )
    assert min(sizes) >= 16
