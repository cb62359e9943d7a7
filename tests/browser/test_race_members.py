"""Who is in a race: the runs of one press, and those that were seen playing with them."""

import re
import signal

from browsing import PAUSED, answer, button, finish, poll_again
from playwright.sync_api import expect

GUIDES = {"best": ["B Z"] * 1000, "next": ["C Z"] * 1000, "last": ["B X"] * 1000}
SUMS = ["18,000", "13,000", "2,000"]
UNBEATABLE = ["B Z"] * 2000


def members(page):
    return page.locator("#members a")


def start_race(web, page):
    for name, lines in GUIDES.items():
        web.submit(name, lines, "rate=5&paused=true")
    page.goto(f"{web.url}?standings")
    expect(page.locator("#race .badge")).to_have_text(["paused"] * 3)
    button(page, "Resume all").click()
    expect(members(page)).to_have_text(list(GUIDES))


def hurry(web, *names):
    for name in names:
        web.steer(name, "rate", "max")
        web.result(name)


def expect_final_round(page):
    expect(page.locator("#race h2")).to_have_text("Last race by the sum after round 1,000")
    expect(page.locator("#members td.sum")).to_have_text(SUMS)
    expect(page.locator("#race .first a")).to_have_text("best")


def test_a_trial_during_a_pause_does_not_join_on_this_page_or_on_the_projector(web, page):
    start_race(web, page)
    (projector := page.context.new_page()).goto(web.url)
    expect(members(projector)).to_have_text(list(GUIDES))
    hurry(web, "best")
    button(page, "Pause all").click()
    expect(page.locator("#members .badge")).to_have_text(["finished", "paused", "paused"])
    web.submit("trial", UNBEATABLE, "rate=5")
    expect(page.locator("#others a")).to_have_text(["trial"])
    expect(projector.locator("#move .player:visible")).to_have_text("trial")
    hurry(web, "trial")
    button(page, "Resume all").click()
    expect(members(projector)).to_have_text(list(GUIDES))
    hurry(web, "next", "last")
    for each in (page, projector):
        expect_final_round(each)


def test_nobody_leads_once_the_winner_has_played_again_or_is_removed(web, page):
    start_race(web, page)
    hurry(web, *GUIDES)
    members(page).first.click()
    page.locator("#replay").get_by_label("Speed").select_option("5")
    button(page, "Play again").click()
    answer(page, button(page, "Stop"), accept=True)
    expect(page.locator("#phase")).to_have_text("stopped")
    page.get_by_role("link", name="Standings").click()
    row = page.locator("#members [data-name=best]")
    expect(row).to_contain_text(re.compile("played again.*final sum 18,000"))
    expect(page.locator("#members .rank")).to_have_text([""] * 3)
    expect(page.locator("#race .first")).to_have_count(0)
    answer(page, button(page, "Remove best"), accept=True)
    expect(row.locator(".badge")).to_have_text("gone")
    expect(page.locator("#race .first")).to_have_count(0)


def test_the_final_round_outlasts_a_paused_guide_a_restart_and_a_later_race(web, page):
    start_race(web, page)
    web.submit("late", UNBEATABLE, PAUSED)
    hurry(web, *GUIDES)
    expect_final_round(page)
    link = page.url
    assert re.fullmatch(r".*\?standings&race=best\.\w+,last\.\w+,next\.\w+", link)
    web.restart(signal.SIGTERM)
    page.reload()
    expect_final_round(page)
    expect(page.locator("#others a")).to_have_text(["late"])

    for name in ("ann", "bob"):
        web.submit(name, UNBEATABLE, "rate=5")
    expect(members(page)).to_have_text(["ann", "bob"])
    page.goto(link)
    poll_again(page)
    expect_final_round(page)


def test_a_run_that_resumes_after_a_crash_does_not_race_what_finished_meanwhile(web, page):
    page.goto(f"{web.url}?standings")
    producer = web.broker.produce(GUIDES["last"], "--name", "ann", "--rate", 5)
    expect(page.locator("#others .badge")).to_have_text(["playing"])
    producer.kill()
    expect(page.locator("#results .badge")).to_have_text(["interrupted"])
    finish(web, "bob", UNBEATABLE)
    web.broker.produce(GUIDES["last"], "--name", "ann", "--rate", 5)
    expect(page.locator("#others .badge")).to_have_text(["playing"])
    poll_again(page)
    assert (members(page).count(), page.url) == (0, f"{web.url}?standings")


def test_a_latecomer_joins_but_a_loop_does_not(web, page):
    start_race(web, page)
    web.broker.produce(UNBEATABLE, "--name", "demo", "--loop", "--rate", 5)
    expect(page.locator("#others a")).to_have_text(["demo"])
    web.submit("late", ["A Y"] * 1000, "rate=5")
    expect(members(page)).to_have_text(["best", "next", "late", "last"])
    expect(page.locator("#others a")).to_have_text(["demo"])


def test_the_guides_of_one_press_are_a_race_however_fast_they_finish(web, page):
    page.goto(f"{web.url}?standings")
    files = [
        {"name": f"{name}.txt", "mimeType": "text/plain", "buffer": "\n".join(lines).encode()}
        for name, lines in GUIDES.items()
    ]
    page.locator("[type=file]").set_input_files(files)
    page.get_by_label("Speed").select_option("max")
    button(page, "Play").click()
    expect_final_round(page)


def test_a_bad_list_in_the_address_is_explained_with_a_way_back(served, page):
    finish(served, "ann", UNBEATABLE)
    assert page.goto(f"{served.url}?standings&race=<b>ann").status == 400
    expect(page.locator("#empty")).to_contain_text("bad member of a race '<b>ann")
    page.get_by_role("link", name="Standings", exact=True).click()
    expect(page.locator("#results tbody a")).to_have_text(["ann"])
