"""The race, the ranking, and keeping, replaying and removing results."""

import re
import signal

from browsing import PAUSED, answer, button, edit_views, finish, hold, overlap, wait
from oracle import EXAMPLE, random_lines, running
from playwright.sync_api import expect
from web_client import Web

LINES = random_lines(1000)


def test_a_race_runs_above_the_results_and_is_steered_as_one(served, page):
    finish(served, "done", ["A Y"] * 1000)
    served.submit("ann", ["B X"] * 1000, "rate=5&paused=true")
    served.submit("bob", ["C Z"] * 1000, "rate=5&paused=true")
    page.goto(f"{served.url}?standings")
    expect(page.locator("#standings tbody a")).to_have_text(["ann", "bob", "done"])
    expect(page.locator("#race td.gap")).to_have_text(["", ""])
    expect(page.locator("#race td.sum")).to_have_text(["\N{EN DASH}"] * 2)
    expect(page.locator("#lengths-note")).to_be_hidden()
    expect(page.locator("#omitted")).to_be_hidden()

    page.set_viewport_size({"width": 1280, "height": 800})
    button(page, "Resume all").click()
    expect(page.locator("#reply")).to_have_text("Resumed 2 tournaments")
    if reply := page.locator("#reply").bounding_box():  # unless it has timed out already
        assert not overlap(reply, page.locator("#race-controls").bounding_box())
    expect(page.locator("#standings tbody a")).to_have_text(["bob", "ann", "done"])
    button(page, "Pause all").click()
    expect(page.locator("#race .badge")).to_have_text(["paused", "paused"])
    expect(page.locator("#race td.gap").first).to_have_text("leader")

    page.get_by_role("link", name="ann").focus()
    served.post('{"action": "skip-to", "value": 450}', "/control?name=ann")
    expect(page.locator("#race .rounds").last).to_have_text("450 of 1,000")
    served.post('{"action": "skip-to", "value": 100}', "/control?name=bob")
    expect(page.locator("#race-round")).to_have_text("by the sum after round 100")
    expect(page.locator("#race td.sum")).to_have_text(["1,300", "200"])
    expect(page.locator("#race .first a")).to_have_text("bob")
    expect(page.get_by_role("link", name="ann")).to_be_focused()

    finish(served, "short", ["C Z"] * 2)
    expect(page.locator("#lengths-note")).to_be_visible()
    expect(page.locator("#results td.per-round")).to_have_text(["12.00", "13.00"])
    expect(page.locator("#results td.per-round").first).to_be_visible()
    edit_views(page, lambda view: view.update(total=1200))
    expect(page.locator("#omitted")).to_contain_text("Showing 4 of 1,200 tournaments")


def test_resume_all_names_the_tournament_that_did_not_confirm(mosquitto, page):
    mosquitto.consumers()
    producers = [mosquitto.produce(LINES, "--name", name, "--paused") for name in ("ann", "bob")]
    page.goto(f"{Web(mosquitto).url}?standings")
    expect(page.locator("#race .badge")).to_have_text(["paused", "paused"])
    held = hold(page, "**/control/all")
    button(page, "Resume all").click()
    wait(page, lambda: held)
    producers[1].signal(signal.SIGSTOP)
    held[0].continue_()
    expect(page.locator("#reply")).to_contain_text(re.compile("Resumed 1 tournament.*bob: ", re.S))


def test_a_first_result_is_not_labelled_as_a_loop_or_a_replay(served, page):
    def before_the_last_heartbeat(view):
        """A result comes a moment before its producer gives up the name."""
        for entry in view["standings"]:
            entry.update(live=True)

    finish(served, "ann", EXAMPLE)
    edit_views(page, before_the_last_heartbeat)
    page.goto(f"{served.url}?standings")
    expect(page.locator("#results .rank")).to_have_text(["1"])
    expect(page.locator("#race .badge")).to_have_count(0)
    expect(page.locator("#results .badge")).to_have_text([""])


def test_a_loop_is_labelled_as_one(mosquitto, page):
    mosquitto.play(EXAMPLE, "--loop")
    page.goto(f"{Web(mosquitto).url}?standings")
    expect(page.locator("#results .badge")).to_have_text(["loops"])


def test_a_result_survives_play_again_and_stop_until_it_is_removed(served, page):
    finish(served, "ann", LINES)
    finish(served, "bob", EXAMPLE)
    page.goto(f"{served.url}?name=ann")
    expect(page.locator("#replay").get_by_label("Speed")).to_have_value("max")
    page.locator("#replay").get_by_label("Speed").select_option("5")
    page.locator("#replay").get_by_label("Start paused").check()
    button(page, "Play again").click()
    expect(page.locator("#facts")).to_contain_text("Round 0 of 1,000 · 5 rounds/s")
    expect(page.locator("#phase")).to_have_text("paused")
    standings = page.context.new_page()
    standings.goto(f"{served.url}?standings")
    expect(standings.locator("#standings tbody a")).to_have_text(["ann", "ann", "bob"])
    expect(button(standings, "Remove ann")).to_be_hidden()

    answer(page, button(page, "Stop"), accept=True)
    expect(button(page, "Play again")).to_be_visible()
    expect(standings.locator("#results .badge").first).to_have_text("last run stopped")
    expect(standings.locator("#results .rank")).to_have_text(["1", "2"])
    page.get_by_role("link", name="See the last finished result").click()
    expect(page.locator("#move .total")).to_have_text(f"{running(LINES, 'move')[1000][0]:,}")
    page.get_by_role("slider").press("End")
    expect(page.locator("#probe b")).to_contain_text("Round 1,000:")
    with page.expect_download() as download:
        page.get_by_role("link", name="Rounds as CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 1001

    page.get_by_role("link", name="See the current run").click()
    assert "Remove “ann”?" in answer(page, button(page, "Remove"), accept=False)
    assert len(served.get("/api/tournaments")) == 2
    answer(page, button(page, "Remove"), accept=True)
    expect(page.locator("#results tbody a")).to_have_text(["bob"])
    answer(page, button(page, "Remove bob"), accept=True)
    expect(page.get_by_text("Waiting for a tournament")).to_be_visible()
    assert served.get("/api/tournaments") == []


def test_a_stopped_run_whose_guide_is_unknown_says_how_to_play_it_again(mosquitto, page):
    mosquitto.produce(LINES, "--paused")
    page.goto(f"{Web(mosquitto).url}?name=default")
    answer(page, button(page, "Stop"), accept=True)
    expect(page.locator("#replay-hint")).to_contain_text("run “rps produce”.")
    expect(button(page, "Play again")).to_be_hidden()


def test_a_race_keeps_its_members_over_a_restart_and_ends_on_its_final_round(rig, page):
    web, guides = Web(rig, command="serve"), {"best": "B Z", "next": "C Z", "last": "B X"}
    for name, line in guides.items():
        web.submit(name, [line] * 1000, "rate=5&paused=true")
    finish(web, "trial", ["B Z"] * 2000)
    page.goto(f"{web.url}?standings")
    button(page, "Resume all").click()
    racers = page.locator("#race tbody a")
    expect(racers).to_have_text(list(guides))
    web.steer("best", "rate", "max")
    web.result("best")

    web.restart(signal.SIGTERM)
    page.reload()
    seen = set()
    cells = page.locator("#race td.sum, #race .first a")
    wait(page, lambda: seen.update(cells.all_text_contents()) or "best" in seen)
    assert not seen & {"0", "next", "last", "trial"}
    for name in ("next", "last"):
        web.steer(name, "rate", "max")
    expect(page.locator("#race h2")).to_have_text("Last race by the sum after round 1,000")
    expect(page.locator("#race td.sum")).to_have_text(["18,000", "13,000", "2,000"])


def test_without_ranks_the_order_stays_and_nobody_is_marked_as_the_best(served, page):
    def unrank(view):
        view["limit_notice"] = "The list may be short."
        for entry in view["standings"]:
            entry["rank"] = entry["last_rank"] = None

    finish(served, "best", ["B Z"] * 1000)
    for name, line in {"low": "B X", "middle": "C Z"}.items():
        served.submit(name, [line] * 1000, "rate=1")
    edit_views(page, unrank)
    page.goto(f"{served.url}?standings")
    expect(page.locator("#members a")).to_have_count(2)
    for name in ("low", "middle"):
        served.steer(name, "rate", "max")
    expect(page.locator("#results td.sum")).to_have_text(["18,000", "13,000", "2,000"])
    expect(page.locator("#race td.gap")).to_have_text(["", "\N{MINUS SIGN}11,000"])
    expect(page.locator("#server-notes")).to_contain_text("The list may be short.")
    expect(page.locator("td.rank")).to_have_text([""] * 5)
    expect(page.locator(".first")).to_have_count(0)


def test_the_standings_are_saved_as_csv_in_which_names_stay_text(served, page):
    finish(served, "-A1", EXAMPLE)
    finish(served, "a-b", ["B Z"] * 2)
    served.submit("cy", LINES, PAUSED)
    page.goto(f"{served.url}?standings")
    with page.expect_download() as download:
        page.get_by_role("link", name="Standings as CSV").click()
    assert download.value.suggested_filename == "standings.csv"
    assert download.value.path().read_text().splitlines() == [
        "rank,name,phase,move_total,outcome_total,sum,rounds,without,reason",
        "1,a-b,finished,18,18,36,2,,",
        "2,'-A1,finished,15,12,27,3,,",
        ",cy,paused,,,,,,",
    ]
