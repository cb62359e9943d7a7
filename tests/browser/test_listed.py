"""The guides whose runs the broker does not have: their list, Play, Remove and Play all."""

import json
import re
import signal
import sqlite3
from contextlib import closing

import pytest
from browsing import PAUSED, answer, button, finish, hold, poll_again, wait
from oracle import EXAMPLE, assert_exact, random_lines
from playwright.sync_api import expect
from rig import until
from web_client import Web

LINES = random_lines(300)
PLAYS = re.compile(r"/listed/[\w-]+/\w+\?")


def empty_the_broker(rig, web, copies=0):
    """Restart the server on a broker that has lost everything.

    With `copies`, the folder gets that many more names, each with the guide of its first record.
    """
    web.process.signal(signal.SIGTERM).ends()
    if hasattr(web.broker, "process"):
        web.broker.process.kill()
        web.broker.start()
    for path in rig.user_data.rglob("broker.sqlite3*"):
        path.unlink()
    [path] = rig.user_data.rglob("guides.sqlite3")
    with closing(sqlite3.connect(path)) as folder, folder:
        prefix, _, record, codes = folder.execute("SELECT * FROM records").fetchone()
        for number in range(copies):
            copy = json.loads(record) | {"name": f"cup-{number:04}", "run": f"{number:012}"}
            row = prefix, copy["run"], json.dumps(copy), codes
            folder.execute("INSERT INTO records VALUES (?, ?, ?, ?)", row)
    web.start()


def lose(rig, web, *names, copies=0):
    for name in names:
        finish(web, name, LINES)
    empty_the_broker(rig, web, copies)
    until(lambda: len(web.get("/listed")) == len(names) + copies)


def take(web, name):
    """Give the name a result from a terminal, and return its run."""
    run = web.broker.produce(EXAMPLE, "--name", name).result()["run"]
    web.entry(name, lambda entry: entry["result"])
    return run


def listed_names(page):
    return page.locator("#listed li b")


def questions_of(page, accept):
    """Answer every question from now on. They gather in the returned list."""
    asked = []

    def reply(dialog):
        asked.append(dialog.message)
        return dialog.accept() if accept else dialog.dismiss()

    page.on("dialog", reply)
    return asked


def test_lost_guides_are_listed_unranked_to_play_or_remove(rig, web, page):
    lose(rig, web, "ann", "bob", "cy")
    page.goto(web.url)
    expect(page.locator("#listed h2")).to_have_text("The broker has no run of 3 kept guides")
    expect(listed_names(page)).to_have_text(["ann", "bob", "cy"])
    expect(page.locator("#listed li").first).to_contain_text("300 rounds at full speed")
    expect(page.locator("#results")).to_be_hidden()
    expect(page.get_by_text("Waiting for a tournament")).to_be_hidden()

    button(page, "Play ann").click()
    expect(page.locator("#results tbody a")).to_have_text(["ann"])
    assert_exact(web.result("ann"), LINES)
    assert "deleted for good" in answer(page, button(page, "Remove bob"), accept=False)
    poll_again(page)
    expect(listed_names(page)).to_have_text(["bob", "cy"])
    answer(page, button(page, "Remove bob"), accept=True)
    expect(listed_names(page)).to_have_text(["cy"])

    theirs = take(web, "cy")
    expect(page.get_by_text("This name has another run now")).to_be_visible()
    assert "Replace “cy”?" in answer(page, button(page, "Play cy"), accept=False)
    assert web.result("cy")["run"] == theirs
    answer(page, button(page, "Play cy"), accept=True)
    expect(page.locator("#listed")).to_be_hidden()
    assert_exact(web.entry("cy", lambda each: each["result"] and each["previous"])["result"], LINES)


def test_the_address_of_a_listed_name_shows_its_guide_and_leads_to_the_list(rig, web, page):
    lose(rig, web, "ann", "bob")
    page.goto(f"{web.url}?name=bob")
    expect(page.locator("#listed h2")).to_contain_text("no run of “bob”, but its guide is kept")
    expect(listed_names(page)).to_have_text(["bob"])
    expect(button(page, "Play all")).to_be_hidden()
    page.get_by_role("link", name="See all the listed guides").click()
    expect(listed_names(page)).to_have_text(["ann", "bob"])
    page.go_back()
    button(page, "Play bob").click()
    expect(page.locator("#facts")).to_contain_text("Round 300 of 300")


def test_without_controls_the_list_has_no_buttons(rig, mosquitto, page):
    web = Web(mosquitto, command="serve")
    web.broker = mosquitto
    lose(rig, web, "ann")
    web.process.signal(signal.SIGTERM).ends()
    [path] = rig.user_data.rglob("guides.sqlite3")
    page.goto(Web(mosquitto, "--no-controls", "--data", path.parent).url)
    expect(listed_names(page)).to_have_text(["ann"])
    expect(page.locator("#listed").get_by_role("button")).to_have_count(0)


def test_play_all_waits_for_room_and_leaves_a_projector_on_the_standings(rig, web, page):
    lose(rig, web, "ann", copies=39)
    for number in range(16):
        assert web.submit(f"paused-{number}", LINES, PAUSED)[0] == 202
    projector, shown = page.context.new_page(), set()
    projector.goto(f"{web.url}?standings")
    page.goto(f"{web.url}?standings")
    asked = questions_of(page, accept=False)
    button(page, "Play all").click()
    expect(page.locator("#play-all-progress")).to_contain_text(re.compile("1 of 40.*Waiting"))
    expect(button(page, "Play ann")).to_be_disabled()

    projector.goto(web.url)
    expect(projector.locator("#phase")).to_have_text("paused")
    projector.on("request", lambda request: shown.add(request.url))
    for number in range(4):
        web.steer(f"paused-{number}", "stop")
    expect(page.locator("#results td.rank", has_text="1")).to_have_count(40)
    expect(page.locator("#listed")).to_be_hidden()
    poll_again(projector)
    assert (len(shown), asked, page.url) == (1, [], f"{web.url}?standings")
    assert_exact(web.result("cup-0038"), LINES)


def test_a_page_that_follows_an_emptied_broker_stays_on_the_standings(rig, web, page):
    lose(rig, web, "ann", copies=5)
    projector, polls = page.context.new_page(), set()
    projector.on("request", lambda request: "/view" in request.url and polls.add(request.url))
    for tab in (projector, page):
        tab.goto(web.url)
        expect(listed_names(tab)).to_have_count(6)
    button(page, "Play all").click()
    expect(page.locator("#reply")).to_have_text("Play all started 6 of 6 guides.")
    expect(projector.locator("#results td.rank")).to_have_text(["1"] * 6)
    assert (polls, projector.url) == ({f"{web.url}view?"}, web.url)
    web.submit("bob", LINES, "rate=1")
    expect(projector.locator("#move .player")).to_have_text("bob")  # it still follows


def test_play_all_asks_once_and_takes_only_the_runs_that_it_asked_about(rig, web, page):
    lose(rig, web, "ann", "bob", "cy", "dee")
    theirs = {name: take(web, name) for name in ("ann", "bob")}
    page.goto(f"{web.url}?standings")
    held = hold(page, PLAYS)
    assert "another run since: ann, bob." in answer(page, button(page, "Play all"), accept=False)
    wait(page, lambda: held)
    theirs["dee"] = take(web, "dee")
    page.unroute_all()
    report = page.locator("#play-all-report")
    expect(report).to_contain_text("Play all started 1 of 4 guides.")
    expect(report).to_contain_text("dee: its name has got another run meanwhile")
    expect(listed_names(page)).to_have_text(["ann", "bob", "dee"])
    assert {name: web.result(name)["run"] for name in theirs} == theirs

    held, asked = hold(page, PLAYS), questions_of(page, accept=True)
    button(page, "Play all").click()
    wait(page, lambda: held)
    newer = take(web, "bob")
    web.entry("bob", lambda entry: entry["result"] and entry["result"]["run"] == newer)
    page.unroute_all()
    expect(report).to_contain_text("Play all started 2 of 3 guides.")
    expect(listed_names(page)).to_have_text(["bob"])
    assert (len(asked), web.result("bob")["run"]) == (1, newer)
    assert [web.result(name)["rounds"] for name in ("ann", "cy", "dee")] == [300] * 3


@pytest.mark.parametrize("accept", [True, False])
def test_play_all_asks_before_one_guide_of_a_name_replaces_another(rig, web, page, accept):
    finish(web, "ann", random_lines(5000))
    assert web.submit("ann", EXAMPLE, f"{PAUSED}&replace=true")[0] == 202
    empty_the_broker(rig, web)
    page.goto(f"{web.url}?standings")
    expect(listed_names(page)).to_have_text(["ann", "ann"])
    assert "several listed guides: ann." in answer(page, button(page, "Play all"), accept)
    expect(page.locator("#results td.rounds")).to_have_text(["3"])
    expect(page.locator("#listed .facts")).to_contain_text([] if accept else ["5,000 rounds"])
    previous = web.entry("ann")["previous"]
    assert (previous and previous["rounds"]) == (5000 if accept else None)


def test_with_thousands_listed_the_view_is_small_and_play_all_has_them_all(rig, web, page):
    lose(rig, web, "ann", copies=2999)
    view = web.get("/view?standings")
    assert (len(view["listed"]), view["listed_total"]) == (200, 3000)
    page.goto(f"{web.url}?standings")
    expect(page.locator("#listed-omitted")).to_contain_text("the first 200 of 3,000")
    held = hold(page, PLAYS)
    button(page, "Play all").click()
    expect(page.locator("#play-all-progress")).to_contain_text("guide 1 of 3,000")
    wait(page, lambda: held)
    button(page, "Cancel the rest").click()
    held[0].continue_()
    expect(page.locator("#play-all-report")).to_contain_text("started 1 of 3,000 guides")
    expect(page.locator("#results tbody a")).to_have_text(["ann"])
    assert len(held) == 1


def test_play_all_stops_at_an_error_that_is_not_about_one_guide(rig, web, page):
    lose(rig, web, "ann", "bob")
    page.goto(f"{web.url}?standings")
    held = hold(page, PLAYS)
    button(page, "Play all").click()
    wait(page, lambda: held)
    held[0].abort()
    words = "It stopped early. Not confirmed: the server did not answer"
    expect(page.locator("#play-all-report")).to_contain_text(words)
    expect(button(page, "Play all")).to_be_enabled()
    assert len(held) == 1


def test_the_form_asks_before_it_replaces_a_listed_guide(rig, web, page):
    lose(rig, web, "ann")
    page.goto(f"{web.url}?standings")
    page.get_by_label("Name", exact=True).fill("ann")
    expect(page.locator("#name-hint")).to_contain_text("This name is taken")
    page.locator("textarea").fill("A Y")
    assert "a listed guide of 300 rounds" in answer(page, button(page, "Play"), accept=False)
    expect(page.locator("#fault")).to_contain_text("“ann” was kept")
    assert len(web.get("/listed")) == 1
    answer(page, button(page, "Play"), accept=True)
    expect(page.locator("#move .verdict")).to_have_text("ann wins by 7")
    assert web.get("/listed/ann") == []


def test_agreeing_to_replace_a_listed_guide_does_not_replace_a_run(rig, web, page):
    def take_and_accept(question):
        take(web, "ann")
        question.accept()

    lose(rig, web, "ann")
    page.goto(f"{web.url}?name=ann")
    page.locator("textarea").fill("A Y")
    page.once("dialog", take_and_accept)
    with page.expect_response(re.compile("replace=true")) as refused:
        button(page, "Play").click()
    assert (refused.value.status, web.result("ann")["rounds"]) == (412, 3)
