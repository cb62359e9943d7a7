"""The controls, and what the scoreboard says about each one."""

import signal

import pytest
from browsing import PAUSED, button, edit_views, finish, hold, wait
from oracle import EXAMPLE, random_lines, running
from playwright.sync_api import expect
from rig import until
from web_client import Web

LINES = random_lines(1000)


def test_a_tournament_from_waiting_to_the_result_by_keyboard_alone(rig, mosquitto, page):
    def press(name, typed=None):
        target = page.get_by_role("spinbutton" if typed else "button", name=name, exact=True)
        expect(target).to_be_visible()
        until(
            lambda: (
                page.keyboard.press("Tab")
                or target.evaluate("node => node === document.activeElement")
            )
        )
        page.keyboard.type(f"{typed or ''}\n")

    web, requests = Web(mosquitto), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(web.url)
    expect(page.get_by_text("Waiting for a tournament")).to_be_visible()
    play = mosquitto.rps("play", rig.guide(LINES), "--paused", "--rate", 2, "--json")
    press("Step")
    expect(page.locator("#facts")).to_have_text("Round 1 of 1,000 · 2 rounds/s · 8:20 left")
    press("Round", typed=600)
    expect(page.locator("#move .total")).to_have_text(f"{running(LINES, 'move')[600][0]:,}")
    expect(page.locator("#outcome .opponent-total")).to_have_text(
        f"{running(LINES, 'outcome')[600][1]:,}"
    )

    page.reload()
    move, outcome = (running(LINES, each)[600] for each in ("move", "outcome"))
    leads = f"move {move[0] - move[1]}, outcome {outcome[0] - outcome[1]}"
    expect(page.locator("#chart")).to_have_accessible_name(f"The lead after round 600: {leads}")
    assert len(page.locator("polyline.move").get_attribute("points").split()) == 301

    press("Rounds/s", typed=3)
    expect(page.locator("#facts")).to_contain_text("3 rounds/s")
    press("Resume")
    expect(page.locator("#phase")).to_have_text("playing")
    press("Full speed")
    final = play.result()["move"]
    lead = final["total"] - final["opponent_total"]
    expect(page.locator("#move .verdict")).to_have_text(
        f"You win by {lead}" if lead > 0 else f"Opponent wins by {-lead}"
    )
    expect(page.locator("#delivery")).to_contain_text("rounds/s")
    assert all(url.startswith(web.url) for url in requests)


def test_controls_reach_the_tournament_on_the_screen(mosquitto, page):
    web = Web(mosquitto)
    mosquitto.consumers()
    mosquitto.produce(LINES, "--name", "alpha", "--rate", 1)
    page.goto(web.url)
    page.get_by_role("button", name="Pause").dblclick(delay=100)
    expect(page.locator("#reply")).to_have_text("Confirmed")
    page.get_by_role("spinbutton", name="Round", exact=True).fill("900")
    mosquitto.produce(LINES, "--name", "beta", "--paused")
    expect(page.locator("#tournaments option")).to_have_count(2)
    page.keyboard.press("Enter")
    expect(page.locator("#facts")).to_contain_text("Round 900 of")
    page.get_by_role("spinbutton", name="Round", exact=True).fill("5")
    page.keyboard.press("Enter")
    expect(page.locator("#reply")).to_contain_text("cannot skip back from round 900")
    page.once("dialog", lambda question: question.dismiss())
    page.get_by_role("button", name="Stop").click()
    assert page.url == f"{web.url}?name=alpha"
    assert [(each["phase"], each["scored"]) for each in web.get("/api/tournaments")] == [
        ("paused", 900),
        ("paused", 0),
    ]
    page.get_by_role("spinbutton", name="Round", exact=True).fill("1001")
    page.keyboard.press("Enter")
    expect(page.locator("#phase")).to_have_text("finished")
    page.goto(f"{web.url}?name=gamma")
    expect(page.get_by_text("There is no tournament named “gamma”")).to_be_visible()


@pytest.mark.parametrize("hung", ["broker", "producer", "server"])
def test_a_control_that_cannot_arrive_is_reported_and_never_arrives_late(mosquitto, page, hung):
    web, producer = Web(mosquitto), mosquitto.play(LINES, "--paused", "--rate", 5)
    process = {"broker": mosquitto.process, "producer": producer, "server": web.process}[hung]
    page.goto(web.url)
    expect(page.locator("#facts")).to_contain_text("left")
    process.signal(signal.SIGSTOP)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator("#reply")).to_contain_text("Waiting for the producer to confirm")
    expect(page.locator("#reply")).to_contain_text("Not confirmed")
    expect(page.locator("#facts")).to_have_text("Round 0 of 1,000")
    expect(page.locator("#phase")).to_have_text("interrupted" if hung == "producer" else "unknown")
    process.signal(signal.SIGCONT)
    expect(page.locator("#notice")).to_be_hidden()
    assert "paused at round 0 " in mosquitto.control("rate", 6).out


def test_a_run_whose_producer_was_killed_has_no_controls_until_it_is_resumed(mosquitto, page):
    producer = mosquitto.produce(LINES, "--paused")
    page.goto(f"{Web(mosquitto).url}?name=default")
    expect(button(page, "Step")).to_be_visible()
    producer.kill()
    expect(page.locator("#phase")).to_have_text("interrupted")
    expect(page.get_by_role("button")).to_have_text(["Remove"])
    mosquitto.produce(LINES)
    expect(button(page, "Step")).to_be_visible()


def test_a_loop_says_so_and_can_be_stopped_between_runs(mosquitto, page):
    page.goto(Web(mosquitto).url)
    play = mosquitto.play(EXAMPLE, "--loop")
    expect(page.locator("#move .previous")).to_contain_text("15 to 15")
    expect(page.locator("#facts")).to_contain_text("loops, and starts again shortly")
    page.once("dialog", lambda question: question.accept())
    page.get_by_role("button", name="Stop").click()
    play.ends(4)
    expect(page.get_by_role("button", name="Play again")).to_be_visible()


def test_a_pause_between_the_runs_of_a_loop_says_that_it_is_for_the_next(mosquitto, page):
    web = Web(mosquitto)
    mosquitto.play(EXAMPLE, "--loop")
    web.board("default", lambda board: board["result"])
    edit_views(page, lambda view: view["board"].update(phase="finished"))  # however late the click
    page.goto(f"{web.url}?name=default")
    button(page, "Pause").click()
    expect(page.locator("#reply")).to_have_text("Confirmed, for the loop's next run")
    assert web.entry("default", lambda entry: entry["phase"] == "paused")["scored"] == 0


def test_stop_ends_a_loop_and_keeps_its_result_however_late_it_is_confirmed(mosquitto, page):
    def accept_in_the_next_run(dialog):
        questions.append(dialog.message)
        mosquitto.control("pause")
        until(lambda: web.get("/api/tournaments/default")["phase"] == "paused")
        dialog.accept()

    web, questions = Web(mosquitto), []
    play = mosquitto.play(EXAMPLE, "--loop")
    page.goto(f"{web.url}?name=default")
    button(page, "Full speed").focus()
    expect(page.locator("#move .previous")).to_be_visible()  # a run has ended, and another begun
    expect(page.locator("#phase")).to_have_text("finished")
    expect(button(page, "Full speed")).to_be_focused()

    page.once("dialog", accept_in_the_next_run)
    button(page, "Stop").click(timeout=0)
    play.ends(4)
    assert "The last finished result stays" in questions[0]
    page.get_by_role("link", name="Standings").click()
    expect(page.locator("#results .rank")).to_have_text(["1"])
    expect(page.locator("#results td.sum")).to_have_text(["27"])


def test_only_a_control_for_a_whole_loop_leaves_out_the_run(mosquitto, page):
    def runs_named_by(name, *buttons):
        page.goto(f"{web.url}?name={name}")
        expect(page.locator("#phase")).to_have_text("paused")
        for each in buttons:
            with page.expect_request("**/control?*") as sent:
                button(page, each).click()
            yield sent.value.post_data_json["run"]

    web = Web(mosquitto)
    mosquitto.consumers()
    mosquitto.produce(LINES, "--name", "once", "--paused")
    mosquitto.produce(LINES, "--name", "loop", "--paused", "--loop")
    page.on("dialog", lambda dialog: dialog.accept())
    once = list(runs_named_by("once", "Pause", "Step", "Stop"))
    loop = list(runs_named_by("loop", "Pause", "Step", "Stop"))
    assert once == [web.get("/api/tournaments/once")["state"]["run"]] * 3
    assert loop == [None, web.get("/api/tournaments/loop")["state"]["run"], None]


def test_a_refusal_stays_at_its_address_or_names_its_tournament_elsewhere(served, page):
    def skip_back():
        page.get_by_role("spinbutton", name="Round", exact=True).fill("2")
        page.keyboard.press("Enter")

    for name in ("ann", "bob"):
        served.submit(name, LINES, PAUSED)
        served.steer(name, "skip-to", 10)
        served.entry(name, lambda entry: entry["state"]["sent"] == 10)
    reply, menu = page.locator("#reply"), page.get_by_label("Tournament")
    page.goto(f"{served.url}?name=ann")
    skip_back()
    expect(reply).to_have_text("Not done: cannot skip back from round 10")
    menu.select_option("bob")
    assert reply.is_hidden()

    expect(page.locator("#move .player")).to_have_text("bob")
    held = hold(page, "**/control?*")
    skip_back()
    wait(page, lambda: held)
    menu.select_option("ann")
    held[0].continue_()
    page.unroute_all()
    expect(page.locator("#move .player")).to_have_text("ann")
    expect(reply).to_have_text("Skip to, for “bob”. Not done: cannot skip back from round 10")


def test_the_focus_stays_among_the_actions_when_the_run_ends(served, page):
    served.submit("one", ["A Y"], PAUSED)
    page.goto(f"{served.url}?name=one")
    button(page, "Step").press("Enter")
    expect(page.locator("#phase")).to_have_text("finished")
    expect(page.get_by_role("group", name="Actions")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("#replay").get_by_label("Speed")).to_be_focused()


def test_a_second_press_of_play_again_starts_nothing_and_fails_nothing(served, page):
    finish(served, "ann", EXAMPLE)
    page.goto(f"{served.url}?name=ann")
    page.locator("#replay").get_by_label("Start paused").check()
    views, changes = hold(page, "**/view*"), []
    wait(page, lambda: views)  # so the old run stays on the screen
    page.on("request", lambda request: request.method == "POST" and changes.append(request.url))
    button(page, "Play again").click()
    expect(page.locator("#reply")).to_have_text("Started")
    button(page, "Play again").click(force=True)
    page.unroute_all()
    expect(page.locator("#phase")).to_have_text("paused")
    assert len(changes) == 1


def test_a_confirmation_keeps_what_was_typed_meanwhile(served, page):
    served.submit("ann", LINES, PAUSED)
    page.goto(f"{served.url}?name=ann")
    field, held = (
        page.get_by_role("spinbutton", name="Round", exact=True),
        hold(page, "**/control?*"),
    )
    field.fill("10")
    field.press("Enter")
    wait(page, lambda: held)
    field.fill("20")
    held[0].continue_()
    expect(page.locator("#reply")).to_have_text("Confirmed")
    expect(field).to_have_value("20")
    page.unroute_all()
    field.press("Enter")
    expect(field).to_have_value("")
