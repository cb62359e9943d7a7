"""The form that plays pasted, chosen, dropped and generated guides."""

import re

from browsing import answer, button, finish, hold, wait
from oracle import EXAMPLE, random_lines
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)


def choose(page, *files):
    page.locator("[type=file]").set_input_files(files)


def in_memory(file_name):
    return {"name": file_name, "mimeType": "text/plain", "buffer": b"A Y"}


def row_names(page):
    return [field.input_value() for field in page.locator("#files input").all()]


def test_guides_can_be_pasted_chosen_dropped_and_generated(rig, served, page):
    web, files = served, [rig.folder / "Zoë's guide.txt", rig.folder / "bob.csv"]
    files[0].write_text("\n".join(LINES))
    files[1].write_text("them,me\nA,Y\n", "utf-16")
    page.goto(web.url)
    page.get_by_label("Speed").select_option("max")
    page.get_by_label("Guide", exact=True).fill("A Y\nB W")
    page.get_by_label("Name", exact=True).fill("ann")
    page.locator("[type=file]").set_input_files(files)
    page.get_by_role("button", name="Play", exact=True).click()
    expect(page.locator("#fault")).to_contain_text("line 2: found 'B W'")
    expect(page.locator("#reply")).to_contain_text("bob: line 1: skipped 'them,me'")
    expect(page.locator("textarea")).to_have_value("A Y\nB W")
    expect(page.locator("#results .rank")).to_have_text(["1", "2"])
    expect(page.locator("#results tbody a")).to_have_text(["Zoe-s-guide", "bob"])

    page.locator("textarea").fill("A Y\nB Z")
    page.get_by_label("Start paused").check()
    page.get_by_role("button", name="Play", exact=True).click()
    page.locator("#race").get_by_role("link", name="ann").click()
    page.get_by_role("button", name="Resume", exact=True).click()
    expect(page.locator("#move .verdict")).to_have_text("ann wins by 14")
    page.get_by_role("button", name="Play again").click()
    expect(page.locator("#move .previous")).to_have_text("Previous run: 17 to 3 in 2 rounds")
    page.go_back()
    expect(page).to_have_url(re.compile(r"\?standings&race=Zoe-s-guide\.\w+,bob\.\w+$"))

    dropped = page.evaluate_handle(
        "() => { const d = new DataTransfer(); d.items.add(new File(['C X'], 'cy.txt')); return d }"
    )
    page.dispatch_event("body", "drop", {"dataTransfer": dropped})
    expect(page.locator("#files input")).to_have_value("cy")
    page.locator("#upload").get_by_label("Start paused").uncheck()
    page.get_by_role("button", name="Play a generated guide").click()
    expect(page.locator("#facts")).to_contain_text("Round 2,500 of 2,500")


def test_nothing_replaces_a_result_without_asking(rig, served, page):
    first_run = finish(served, "ann", EXAMPLE)["run"]
    page.goto(f"{served.url}?standings")
    page.get_by_label("Speed").select_option("max")
    page.get_by_label("Name", exact=True).fill("ann")
    expect(page.locator("#name-hint")).to_contain_text("This name is taken")
    page.locator("textarea").fill("A Y")
    for name in ("Play", "Play a generated guide"):
        assert "Replace “ann”?" in answer(page, button(page, name), accept=False)
        expect(page.locator("#fault")).to_contain_text("“ann” was kept")
    page.locator("textarea").fill("")
    expect(page.locator("#fault")).to_be_hidden()  # the error went with its text

    choose(page, rig.guide(["A Y"]))
    expect(page.locator("#files input")).to_have_value("ann")  # a single file takes the Name field
    answer(page, button(page, "Play"), accept=False)
    expect(page.locator("#files .fault")).to_contain_text("“ann” was kept")
    assert served.result("ann")["run"] == first_run
    answer(page, button(page, "Play"), accept=True)
    expect(page.locator("#move .verdict")).to_have_text("ann wins by 7")


def test_no_two_guides_in_the_form_play_under_one_name(served, page):
    page.goto(f"{served.url}?name=cup")
    page.get_by_label("Speed").select_option("max")
    choose(page, *(in_memory(name) for name in ("cup.txt", "cup.csv", "cüp.txt")))
    assert row_names(page) == ["cup", "cup-2", "cup-3"]
    page.locator("textarea").fill("C X")
    assert row_names(page) == ["cup-2", "cup-3", "cup-4"]

    page.locator("#files input").last.fill("cup")
    expect(page.locator("#files .hint").last).to_have_text(
        "Another guide in this form has this name."
    )
    button(page, "Play").click()
    expect(page.locator("#results tbody a")).to_have_text(["cup-2", "cup-3", "cup"])
    expect(page.locator("#files .fault")).to_contain_text(["has just started under this name"])
    assert served.result("cup")["move"]["total"] == 7


def test_rows_can_be_renamed_and_removed_until_their_turn(served, page):
    page.goto(f"{served.url}?standings")
    choose(page, *(in_memory(f"{name}.txt") for name in ("ann", "bob", "cy")))
    held = hold(page, "**/api/tournaments/ann?*")
    button(page, "Play").click()
    wait(page, lambda: held)
    expect(page.locator("#files input").first).not_to_be_editable()
    expect(button(page, "Remove").first).to_be_disabled()
    # Firefox would keep this attribute across a reload.
    assert page.locator("[disabled]").count() == 0
    page.locator("#files input").last.fill("dee")
    button(page, "Remove").nth(1).click()
    held[0].continue_()
    expect(page.locator("#files li")).to_have_count(0)
    expect(page.locator("#results tbody a")).to_have_text(["ann", "dee"])


def test_a_file_that_changed_on_disk_can_be_replaced_in_its_row(rig, served, page):
    path = rig.guide(["A W"])
    page.goto(f"{served.url}?standings")
    choose(page, path)
    page.locator("#files input").fill("ann")
    button(page, "Play").click()
    expect(page.locator("#files .fault")).to_contain_text("found 'A W'")
    path.write_text("A Y\nB Z\n")
    button(page, "Play").click()
    expect(page.locator("#files .fault")).to_contain_text("has changed")
    page.locator("#files input").fill("anna")
    with page.expect_file_chooser() as chooser:
        button(page, "Replace this file…").click()
    chooser.value.set_files(path)
    assert row_names(page) == ["anna"]
    button(page, "Play").click()
    expect(page.locator("#move .verdict")).to_have_text("anna wins by 14")


def test_a_typed_name_stays_with_its_file_and_goes_to_no_other(served, page):
    page.goto(f"{served.url}?standings")
    name = page.get_by_label("Name", exact=True)
    name.fill("ann")
    name.blur()
    choose(page, in_memory("input.txt"))
    expect(name).to_be_hidden()  # so the next name can only be typed beside its file
    choose(page, in_memory("input.txt"))
    page.locator("#files input").last.fill("bob")
    choose(page, in_memory("input.txt"))
    assert row_names(page) == ["ann", "bob", "input"]
    button(page, "Play").click()
    expect(page.locator("#results tbody a")).to_have_text(["ann", "bob", "input"])
    expect(name).to_be_visible()
    choose(page, in_memory("cy.txt"))
    assert row_names(page) == ["cy"]


def test_a_file_with_the_same_file_name_does_not_take_over_a_refused_row(served, page):
    page.goto(f"{served.url}?standings")
    choose(page, in_memory("input.txt") | {"buffer": b"A W"})
    page.locator("#files input").fill("ann")
    button(page, "Play").click()
    expect(page.locator("#files .fault")).to_contain_text("found 'A W'")
    choose(page, in_memory("input.txt"))
    assert row_names(page) == ["ann", "input"]
    button(page, "Play").click()
    expect(page.locator("#results tbody a")).to_have_text(["input"])
    expect(page.locator("#files .fault")).to_contain_text(["found 'A W'"])


def test_a_name_that_is_not_allowed_is_answered_with_one_that_is(served, page):
    finish(served, "Zoe-Lee", EXAMPLE)
    page.goto(f"{served.url}?standings")
    expect(page.locator("#results tbody a")).to_have_text(["Zoe-Lee"])
    page.locator("textarea").fill("A Y")
    page.get_by_label("Name", exact=True).fill("Ann Lee")
    choose(page, in_memory("input.txt"))
    page.locator("#files input").fill("Zoë Lee")
    button(page, "Play").click()
    expect(page.locator("#fault")).to_contain_text("To use “Ann-Lee”")
    expect(page.locator("#files .fault")).to_contain_text("To use “Zoe-Lee-2”")
    assert len(served.get("/api/tournaments")) == 1
    button(page, "Play").click()
    expect(page.locator("#results tbody a")).to_have_text(["Zoe-Lee", "Ann-Lee", "Zoe-Lee-2"])


def test_the_form_stops_saying_that_the_server_is_away_when_it_is_back(mosquitto, page):
    web = Web(mosquitto)
    page.goto(f"{web.url}?standings")
    page.locator("textarea").fill("A Y")
    choose(page, in_memory("ann.txt"))
    web.process.kill()
    expect(page.locator("#notice")).to_contain_text("server is away")
    button(page, "Play").click()
    expect(page.locator(".fault")).to_have_text(["Not confirmed: the server did not answer"] * 2)
    expect(button(page, "Replace this file…")).to_be_hidden()
    web.start()
    expect(page.locator("#fault")).to_contain_text("The connection is back")
    expect(page.locator("textarea")).to_have_value("A Y")


def test_no_name_is_suggested_that_lacks_a_letter(served, page):
    page.goto(f"{served.url}?standings")
    page.locator("textarea").fill("A Y")
    page.get_by_label("Name", exact=True).fill("Søren")
    choose(page, *(in_memory(f"{name}.txt") for name in ("Łukasz", "李", "Straße")))
    assert row_names(page) == ["", "", ""]
    button(page, "Play").click()
    expect(page.locator(".fault:visible")).to_contain_text(["Type one, and try again."] * 4)
    expect(page.get_by_label("Name", exact=True)).to_have_value("Søren")
    expect(button(page, "Replace this file…")).to_have_count(0)
    assert served.get("/api/tournaments") == []


def test_enter_goes_from_name_to_name_and_only_then_plays(served, page):
    page.goto(f"{served.url}?standings")
    choose(page, in_memory("input.txt"), in_memory("input.txt"))
    page.locator("#files input").first.fill("ann")
    page.keyboard.press("Enter")
    page.keyboard.press("ControlOrMeta+A")
    page.keyboard.type("bob\n")
    expect(button(page, "Play")).to_be_focused()
    assert (row_names(page), served.get("/api/tournaments")) == (["ann", "bob"], [])
    page.keyboard.press("Enter")
    expect(page.locator("#results tbody a")).to_have_text(["ann", "bob"])


def test_a_double_click_removes_one_file_although_the_next_takes_its_place(served, page):
    page.goto(f"{served.url}?standings")
    choose(page, *(in_memory(f"{name}.txt") for name in ("ann", "bob", "cy")))
    button(page, "Remove").first.dblclick()
    assert row_names(page) == ["bob", "cy"]


def test_a_paused_race_is_mended_without_leaving_the_standings(served, page):
    page.goto(f"{served.url}?standings")
    page.get_by_label("Start paused").check()
    button(page, "Play").click()
    expect(page.locator("#fault")).to_contain_text("empty")
    choose(page, in_memory("ann.txt"), in_memory("bob.txt") | {"buffer": b"A W"})
    expect(page.locator("#fault")).to_be_hidden()
    button(page, "Play").click()
    with page.expect_file_chooser() as chooser:
        button(page, "Replace this file…").click()
    chooser.value.set_files(in_memory("bob.txt"))
    expect(button(page, "Replace this file…")).to_be_hidden()
    button(page, "Play").click()
    expect(page.locator("#race tbody a")).to_have_text(["ann", "bob"])
    button(page, "Resume all").click()
    expect(page.locator("#results td.sum")).to_have_text(["12", "12"])


def test_only_the_run_that_the_user_was_asked_about_is_replaced(served, page):
    def play_again_and_accept(question):
        finish(served, "ann", EXAMPLE)
        question.accept()

    finish(served, "ann", EXAMPLE)
    page.goto(f"{served.url}?standings")
    choose(page, in_memory("ann.txt"))
    page.once("dialog", play_again_and_accept)
    button(page, "Play").click()
    expect(page.locator("#files .fault")).to_contain_text("no longer the current run")
    expect(button(page, "Replace this file…")).to_be_hidden()
    assert served.result("ann")["rounds"] == 3


def test_the_form_says_that_an_interrupted_run_could_be_resumed(web, page):
    producer = web.broker.produce(LINES, "--name", "ann", "--paused").says("paused")
    web.entry("ann", lambda entry: entry["live"])
    producer.kill()
    web.entry("ann", lambda entry: entry["phase"] == "interrupted")
    page.goto(f"{web.url}?standings")
    page.get_by_label("Name", exact=True).fill("ann")
    page.locator("textarea").fill("A Y")
    question = answer(page, button(page, "Play"), accept=True)
    assert "interrupted after 0 of 1,000 rounds, and can no longer be resumed" in question
    assert "result" not in question
    expect(page.locator("#move .verdict")).to_have_text("ann wins by 7")
