"""The race, with racers that are held apart on purpose."""

import pytest
from oracle import random_lines, running
from simulation import Simulation

from rps_core.errors import BadInput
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
        self.members = {}  # the first run under each name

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
            for name, view in self.watcher.tournaments.items():
                if view.state:
                    self.members.setdefault(name, view.state.run)
            number, standings = race.rank(self.watcher, self.members, self.now)
            for each in standings.values():
                if "move_total" in each:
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


def test_a_run_whose_log_cannot_be_read_does_not_hold_the_race():
    sim = Track()
    for name in ("ann", "bob"):
        sim.producer(LINES, rate=25.0, name=name)
    sim.run(1)
    sim.lose(lambda each, to: to is sim.watcher and each.name == "bob" and "log" in each.channel)
    number, places = sim.after_watching(8, "place")
    assert (number > 200, places) == (True, {"ann": 1, "bob": None})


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


def test_the_final_round_stays_over_a_restart():
    sim = Track()
    sim.producer(HIGH[:50], rate=50.0, name="high")
    sim.producer(LOW[:50], rate=25.0, name="low")
    assert sim.after_watching(60) == (50, {"high": 900, "low": 100})
    sim.restart_server()
    assert sim.after_watching(2) == (50, {"high": 900, "low": 100})


@pytest.mark.parametrize("ending", ["stop", "crash"])
def test_a_member_that_drops_out_does_not_hold_the_final_round_back(ending):
    sim = Track()
    quitter = sim.producer(HIGH, rate=5.0, name="quitter")
    for name, lines in {"ann": LINES[:100], "bob": LOW[:100]}.items():
        sim.producer(lines, rate=25.0, name=name)
    sim.watch(2)
    sim.steer("quitter", "stop") if ending == "stop" else sim.kill(quitter)
    assert sim.after_watching(5, "place") == (100, {"ann": 1, "bob": 2, "quitter": None})


def test_nobody_leads_once_a_member_has_played_again():
    sim = Track()
    for name, lines in {"high": HIGH[:50], "middle": LINES[:50], "low": LOW[:50]}.items():
        sim.producer(lines, rate=25.0, name=name)
    assert sim.after_watching(4, "leader")[1]["high"]
    sim.producer(HIGH[:50], paused=True, name="high")
    _, standings = sim.watch(2)[-1]
    assert standings["high"] == {"absence": "played again", "final_sum": 900}
    assert [key for each in standings.values() for key in each if key in ("leader", "place")] == []


def test_nobody_leads_if_the_log_of_a_finished_member_cannot_be_read():
    sim = Track()
    sim.lose(lambda each, to: to is sim.watcher and each.name == "high" and "log" in each.channel)
    for name, lines in {"high": HIGH[:50], "middle": LINES[:50], "low": LOW[:50]}.items():
        sim.producer(lines, name=name)
    assert sim.after_watching(10, "leader") == (50, dict.fromkeys(["high", "middle", "low"]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ann", "expected NAME.RUN"),
        ("ann.r1,", "expected NAME.RUN"),
        ("a/#.r1", "expected NAME.RUN"),
        ("ann.r1,ann.r2", "names 'ann' twice"),
        (",".join(f"n{number}.r1" for number in range(61)), "at most 60"),
    ],
    ids=range(5),
)
def test_a_bad_list_of_members_is_refused_with_its_cause(text, cause):
    with pytest.raises(BadInput, match=cause):
        race.parse_members(text)
