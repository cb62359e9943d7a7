"""What viewers make of the messages: the current run only, in bounded memory."""

import itertools
import json

from oracle import EXAMPLE, random_lines
from stage import Stage

from consumers.keys import Keys
from consumers.standing import Standing
from consumers.web import boards
from rps_core.messages import Status
from rps_core.topics import Envelope, decode


def stored(stage):
    return [decode("rps", topic, payload, True) for topic, payload in stage.retained.items()]


def test_stored_messages_in_any_order_give_the_same_standing():
    stage = Stage()
    result = stage.finish(stage.producer(EXAMPLE), EXAMPLE)
    for order in itertools.permutations(stored(stage)):
        standing = Standing()
        for envelope in order:
            standing.apply(envelope)
        assert (standing.result, standing.score("move").total, standing.progress) == (result, 15, 3)


def test_an_old_result_is_never_shown_as_the_new_one():
    stage, standing = Stage(), Standing()
    stage.finish(stage.producer(EXAMPLE), EXAMPLE)
    old = stored(stage)
    stage.producer(EXAMPLE, paused=True)
    stage.run(1)
    for envelope in [*old, *stored(stage), *(each for each in old if each.channel != "state")]:
        standing.apply(envelope)
    assert (standing.result, standing.phase, standing.progress) == (None, "paused", 0)
    assert standing.score("move").round == 0


def test_a_role_is_away_only_if_no_copy_is_online():
    stage, standing = Stage(), Standing()
    stage.producer(EXAMPLE, paused=True)
    stage.run(1)
    standing.apply(Envelope("default", "state", stage.stored("state")))
    standing.apply(Envelope("default", "status/move", Status(role="move", status="offline")))
    assert standing.away == ["the move scorer"]
    standing.apply(Envelope("@all", "status/move", Status(role="move", status="online")))
    assert standing.away == []


def test_the_chart_and_the_list_of_tournaments_are_bounded(monkeypatch):
    monkeypatch.setattr(boards, "MOST_BOARDS", 3)
    stage, lines = Stage(), random_lines(3000)
    page = stage.start(boards.Boards(replay=lambda: None))
    for name in "abcd":
        stage.finish(stage.producer(EXAMPLE, name=name), EXAMPLE)
    result = stage.finish(stage.producer(lines, rate=100.0), lines)
    view = page.view(None)
    leads = view["board"]["leads"]["move"]
    assert (view["name"], view["tournaments"]) == ("default", ["c", "d", "default"])
    assert (len(leads), leads[0]) == (boards.POINTS + 1, (0, 0))
    assert leads[-1] == (3000, result.move.total - result.move.opponent_total)
    assert len(json.dumps(view)) < 20_000


def test_a_replay_of_old_tournaments_does_not_displace_the_live_ones_chart(monkeypatch):
    monkeypatch.setattr(boards, "MOST_BOARDS", 2)
    stage = Stage()
    for name in "abc":
        stage.finish(stage.producer(EXAMPLE, name=name), EXAMPLE)
    page = stage.start(boards.Boards(replay=lambda: None))
    stage.producer(random_lines(100), rate=10.0)
    stage.run(3)
    before = page.view("default")["board"]["leads"]
    stage.cut(page)
    stage.connect(page)
    assert len(before["move"]) > 20
    assert page.view("default")["board"]["leads"] == before


def test_the_page_asks_for_one_replay_when_a_run_goes_silent_without_an_ending():
    stage, replays = Stage(), []
    stage.start(boards.Boards(replay=lambda: replays.append(stage.now)))
    stage.finish(stage.producer(EXAMPLE, name="whole"), EXAMPLE)
    producer = stage.producer(EXAMPLE, paused=True)
    stage.run(10)
    assert replays == []
    stage.kill(producer)
    stage.run(60)
    assert len(replays) == 1


def test_keys():
    stage, keys = Stage(), Keys()
    stage.producer(random_lines(200), rate=25.0, paused=True)
    stage.run(1)
    pressed = [keys.press(key, stage.stored("state")) for key in " n+-mfg129\x7f\ng5\x1bs?"]
    assert [(each.action, each.value) for each in pressed if each] == [
        ("resume", None),
        ("step", None),
        ("rate", 50),
        ("rate", 10),
        ("rate", "max"),
        ("skip-to", 20),
        ("skip-to", 12),
        ("stop", None),
    ]
