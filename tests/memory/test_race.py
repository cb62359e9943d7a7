"""The race, with racers that are held apart on purpose."""

import pytest
from oracle import EXAMPLE, random_lines, running
from simulation import Simulation

from rps_core.protocol.messages import Control
from rps_core.protocol.topics import Envelope
from rps_live.viewing.viewer import Viewer
from rps_web import race

LINES = random_lines(1000)
HIGH, LOW = ["B Z"] * 1000, ["B X"] * 1000  # 18 and 2 points a round


class Track(Simulation):
    def __init__(self):
        super().__init__()
        self.watcher = self.start(Viewer(None))

    def steer(self, name, action, value=None):
        self.publish(Envelope(name, "control", Control(action=action, value=value)))

    def restart_server(self):
        self.kill(self.watcher)
        self.watcher = self.start(Viewer(None))

    def watch(self, seconds):
        """Poll as a scoreboard does. Return each view's round and standings."""
        views = []
        for _ in range(round(seconds / 0.2)):
            self.run(0.2)
            racing = race.members(self.watcher.tournaments)
            number, standings = race.rank(self.watcher, racing, self.now)
            for each in filter(None, standings.values()):
                each["running_sum"] = each["move_total"] + each["outcome_total"]
            views.append((number, standings))
        return views

    def after_watching(self, seconds, field="running_sum"):
        number, standings = self.watch(seconds)[-1]
        return number, {name: each.get(field) for name, each in standings.items()}


def true_sum(lines, number):
    return sum(running(lines, each)[number][0] for each in ("move", "outcome"))


def test_copies_are_level_in_every_view_however_they_drift_pause_or_finish():
    sim = Track()
    for name, rate in {"slow": 50.0, "fast": 250.0, "fastest": "max"}.items():
        sim.producer(LINES, rate=rate, name=name)
    views = [each for each in sim.watch(2) if each[0]]
    sim.steer("slow", "pause")
    views += sim.watch(5)
    sim.steer("slow", "resume")
    views += sim.watch(17)
    for number, standings in views:
        assert [(each["running_sum"], each["leader"]) for each in standings.values()] == [
            (true_sum(LINES, number), False)
        ] * 3
    rounds = [number for number, _ in views]
    assert (rounds == sorted(rounds), rounds[-1] > 900) == (True, True)
    final = dict.fromkeys(["fast", "fastest", "slow"], true_sum(LINES, 1000))
    assert sim.after_watching(2) == (1000, final)


def test_the_better_guide_leads_although_the_other_is_far_ahead():
    sim = Track()
    sim.producer(HIGH, rate=5.0, name="high")
    sim.producer(LOW, rate=100.0, name="low")
    sim.watch(2)
    for number, standings in sim.watch(10):
        assert [(name, each["leader"], each["gap"]) for name, each in standings.items()] == [
            ("high", True, 0),
            ("low", False, -16 * number),
        ]


def test_a_shorter_guide_keeps_its_final_sum_while_the_race_goes_on():
    sim = Track()
    sim.producer(HIGH[:10], rate=25.0, name="short")
    sim.producer(LOW, rate=25.0, name="long")
    assert sim.after_watching(2, "leader")[1] == {"short": True, "long": False}
    number, sums = sim.after_watching(4)
    assert (list(sums.items()), number > 90) == ([("long", 2 * number), ("short", 180)], True)


def test_a_latecomer_takes_the_race_back_once_it_plays_and_the_winner_stays_until_it_ends():
    sim = Track()
    sim.producer(HIGH[:50], rate=25.0, name="winner")
    sim.producer(LOW[:200], rate=25.0, name="second")
    sim.watch(4)
    sim.producer(LOW, rate=25.0, paused=True, name="late")
    number, places = sim.after_watching(2, "place")
    assert (number > 100, places) == (True, {"winner": 1, "second": 2, "late": None})
    sim.steer("late", "resume")
    number, places = sim.after_watching(4, "place")
    assert (number <= 100, places) == (True, {"winner": 1, "late": 2, "second": 2})


def test_the_race_leaves_a_long_pause_behind_and_goes_back_when_it_ends():
    sim = Track()
    for name in ("ann", "bob"):
        sim.producer(LINES, rate=25.0, name=name)
    sim.watch(2)
    sim.steer("bob", "pause")
    held_at, places = sim.after_watching(race.WAITS_FOR - 1, "place")
    assert (held_at <= 51, places) == (True, {"ann": 1, "bob": 1})
    number, places = sim.after_watching(2, "place")
    assert (number > 300, places) == (True, {"ann": 1, "bob": None})
    sim.steer("bob", "resume")
    number, places = sim.after_watching(1, "place")
    assert (held_at < number < 100, places) == (True, {"ann": 1, "bob": 1})


def test_pausing_all_for_long_leaves_nobody_behind():
    sim = Track()
    for name, rate in {"ann": 25.0, "bob": 100.0}.items():
        sim.producer(LINES, rate=rate, name=name)
    sim.watch(2)
    for action, seconds in [("pause", 60), ("resume", 1)]:
        for name in ("ann", "bob"):
            sim.steer(name, action)
        assert all(each["ann"] and each["bob"] for _, each in sim.watch(seconds))


@pytest.mark.parametrize("rival", [{"paused": True}, {"loop": True, "rate": 5.0}], ids=str)
def test_a_forgotten_run_or_a_loop_neither_holds_the_race_nor_collects_results(rival):
    sim = Track()
    sim.producer(HIGH, name="rival", **rival)
    sim.watch(1)
    sim.producer(LOW, rate=250.0, name="ann")
    number, sums = sim.after_watching(3)
    assert (number > 600, sums) == (True, {"ann": 2 * number, "rival": None})
    assert list(sim.after_watching(3)[1]) == ["rival"]


def test_loops_race_each_other_when_nothing_else_plays():
    sim = Track()
    sim.producer(HIGH, rate=10.0, loop=True, name="high")
    sim.producer(LOW, rate=100.0, loop=True, name="low")
    number, sums = sim.after_watching(3)
    assert (number > 20, sums) == (True, {"high": 18 * number, "low": 2 * number})


def test_a_run_whose_log_cannot_be_read_does_not_hold_the_race():
    sim = Track()
    for name in ("ann", "bob"):
        sim.producer(LINES, rate=25.0, name=name)
    sim.run(1)
    sim.lose(lambda each, to: to is sim.watcher and each.name == "bob" and "log" in each.channel)
    number, places = sim.after_watching(8, "place")
    assert (number > 200, places) == (True, {"ann": 1, "bob": None})


def test_a_scoreboard_that_is_opened_late_shows_the_winner_but_no_earlier_result():
    sim = Track()
    sim.finish(sim.producer(HIGH, name="earlier"), HIGH)
    sim.producer(LOW, rate=25.0, name="low")
    sim.run(1)
    sim.finish(sim.producer(HIGH, name="winner"), HIGH)
    sim.run(5)
    assert sim.after_watching(1, "leader")[1] == {"winner": True, "low": False}


def test_a_run_that_waits_for_its_scorers_is_left_behind_like_a_paused_one():
    sim = Track()
    for name in ("ann", "bob"):
        sim.producer(LINES, rate=25.0, name=name)
    sim.watch(2)
    scorers = [sim.roles["move"], sim.roles["outcome"]]
    sim.lose(lambda each, to: to in scorers and each.name == "bob")
    number, places = sim.after_watching(race.WAITS_FOR + 2, "place")
    bob = sim.watcher.tournaments["bob"]
    assert (bob.phase, bob.away) == ("playing", ["the move scorer", "the outcome scorer"])
    assert (number > 300, places) == (True, {"ann": 1, "bob": None})


@pytest.mark.parametrize("paused", [False, True])
def test_a_finished_leader_stays_over_a_restart_and_no_sum_is_ever_wrong(paused):
    sim, guides = Track(), {"high": HIGH, "low": LOW, "middle": LINES}
    for name, lines in guides.items():
        sim.producer(lines, rate=500.0 if name == "high" else 25.0, name=name)
    sim.watch(4)
    for name in ("low", "middle") * paused:
        sim.steer(name, "pause")
    sim.run(1)
    sim.restart_server()
    views = sim.watch(3)
    for number, standings in views:
        assert set(standings) == set(guides)
        for name, each in standings.items():
            if each:
                assert each["running_sum"] == true_sum(guides[name], number) > 0
                assert each["leader"] == (name == "high")
    assert all(views[-1][1].values())


@pytest.mark.parametrize("earlier", [["trial"], ["one", "two"]], ids=str)
def test_what_finished_while_the_guides_waited_does_not_join_their_race(earlier):
    sim = Track()
    for name in ("ann", "bob"):
        sim.producer(LOW, rate=25.0, paused=True, name=name)
    sim.watch(1)
    for name in earlier:
        sim.producer(HIGH[:50], rate=25.0, name=name)
    sim.watch(4)
    for name in ("ann", "bob"):
        sim.steer(name, "resume")
    assert sim.after_watching(1, "place")[1] == {"ann": 1, "bob": 1}


def test_the_final_round_stays_over_a_restart_until_the_next_guide_is_added():
    sim = Track()
    sim.producer(HIGH[:50], rate=50.0, name="high")
    sim.producer(LOW[:50], rate=25.0, name="low")
    assert sim.after_watching(60) == (50, {"high": 900, "low": 100})
    sim.restart_server()
    assert sim.after_watching(2) == (50, {"high": 900, "low": 100})
    sim.producer(LOW, paused=True, name="next")
    assert sim.after_watching(2) == (0, {"next": None})


def test_a_run_that_is_forgotten_half_way_does_not_join_one_heat_to_the_next():
    sim = Track()
    sim.producer(LOW, rate=25.0, name="forgotten")
    sim.watch(2)
    sim.steer("forgotten", "pause")
    sim.watch(race.WAITS_FOR)
    for heat in (["ann", "bob"], ["cy", "dee"]):
        for name in heat:
            sim.producer(HIGH[:100], rate=25.0, name=name)
        for seconds in (3, 4):  # while it plays, and when it is over
            assert list(sim.after_watching(seconds)[1]) == [*heat, "forgotten"]


def test_only_so_many_finished_runs_stay(monkeypatch):
    monkeypatch.setattr(race, "MAX_FINISHED", 2)
    sim = Track()
    sim.producer(LOW, rate=5.0, name="long")
    for name in ("ann", "bob", "cy"):
        sim.finish(sim.producer(EXAMPLE, rate=5.0, name=name), EXAMPLE)
    assert set(sim.after_watching(1)[1]) == {"long", "bob", "cy"}
