"""A viewer of every tournament ranks them only if its list is whole."""

import json

import pytest
from network import Replay
from oracle import EXAMPLE
from rig import ROOT
from simulation import Simulation

from rps_core.protocol.topics import Envelope
from rps_live.viewing.leaderboard import entries
from rps_live.viewing.viewer import Viewer

COUNT = 80
STORED = json.loads((ROOT / "tests/stored/0.2.0.json").read_text())


class SmallQueue(Simulation):
    """Of each SUBSCRIBE, the broker drops the retained messages for which `drops(index)` holds."""

    def __init__(self, drops):
        super().__init__((), Replay(sends_marker=False))
        self._drops = drops
        for number in range(COUNT):
            for channel in "state", "result":
                message = STORED[f"rps/finished/{channel}"]
                self.retained[f"rps/cup-{number}/{channel}"] = json.dumps(message).encode()

    def _subscribe(self, client, packet):
        self._index = 0
        super()._subscribe(client, packet)

    def _replay(self, *message):
        self._index += 1
        if not self._drops(self._index):
            super()._replay(*message)

    def listing(self, **options):
        viewer = self.start(Viewer(None, **options))
        assert self.run(10, until=viewer.knows_all)
        return viewer, [entry["last_rank"] for entry in entries(viewer)]


@pytest.mark.parametrize("limit", [1000, COUNT + 1])
def test_results_that_were_cut_off_are_fetched_by_name(limit):
    viewer, ranks = SmallQueue(lambda index: index > limit).listing()
    assert (viewer.gaps, ranks) == ("", [1] * COUNT)


def test_the_last_result_of_a_name_that_plays_again_is_fetched_too():
    sim = SmallQueue(lambda index: index > COUNT + 1)
    sim.retained["rps/cup-7/previous"] = sim.retained.pop("rps/cup-7/result")
    sim.retained["rps/cup-7/state"] = json.dumps(STORED["rps/killed/state"]).encode()
    assert sim.listing()[1] == [1] * COUNT


def test_a_list_that_is_always_cut_at_the_same_place_has_no_ranks():
    viewer, ranks = SmallQueue(lambda index: index > 60).listing()
    assert ("max_queued_messages" in viewer.gaps, ranks) == (True, [None] * 60)


def test_a_list_with_changing_gaps_has_no_ranks():
    sim = SmallQueue(lambda index: index == 30 + len(sim.fetches))
    assert set(sim.listing()[1]) == {None}


def test_a_gap_in_the_first_replay_alone_is_filled():
    sim = SmallQueue(lambda index: index == 30 and not sim.fetches)
    assert sim.listing()[1] == [1] * COUNT


def test_a_viewer_that_cannot_hold_every_tournament_ranks_none():
    viewer, ranks = SmallQueue(lambda index: False).listing(most=40)
    assert ("not listed" in viewer.gaps, set(ranks)) == (True, {None})


def test_a_name_that_is_tracked_is_fetched_before_those_that_wait(monkeypatch):
    monkeypatch.setattr("rps_live.viewing.name_fetcher.MAX_FETCHES", 1)
    sim = SmallQueue(lambda index: index > COUNT + 1)
    viewer = sim.start(Viewer(None))
    assert sim.run(5, until=lambda: any(fetch.name != "+" for _, fetch in sim.fetches))
    viewer.track("cup-70", sim.now)
    assert sim.run(1, until=lambda: viewer.knows("cup-70"))
    assert viewer.tournaments["cup-70"].result


def ranks_of(viewer):
    return [entry["last_rank"] for entry in entries(viewer)]


def remove(sim, numbers):
    for number in numbers:
        for channel in "state", "result":
            sim.publish(Envelope(f"cup-{number}", channel, None))


@pytest.mark.parametrize("removed", [range(5, 25), range(60, 80), range(0, 80, 4)])
def test_ranks_return_once_removals_have_made_room_for_every_tournament(removed):
    sim = SmallQueue(lambda index: False)
    viewer, _ = sim.listing(most=60)
    remove(sim, removed[1:])
    sim.run(5)
    assert ("not listed" in viewer.gaps, set(ranks_of(viewer))) == (True, {None})
    viewer.track(f"cup-{removed[0]}", sim.now)  # as the server does, to remove it
    remove(sim, removed[:1])
    sim.run(5)
    assert (viewer.gaps, ranks_of(viewer)) == ("", [1] * 60)


def test_removed_tournaments_do_not_count_toward_the_limit():
    sim = SmallQueue(lambda index: False)
    viewer, _ = sim.listing(most=COUNT)
    for number in range(COUNT):
        remove(sim, [number])
        for channel in "state", "result":
            sim.publish(Envelope(f"new-{number}", channel, sim.stored(channel, f"cup-{number}")))
        sim.run(0.1)
        assert viewer.gaps == ""
    assert ranks_of(viewer) == [1] * COUNT


def test_names_that_are_removed_during_the_checks_are_no_gaps():
    sim = SmallQueue(lambda index: False)
    viewer = sim.start(Viewer(None))
    sim.run(0.1)
    remove(sim, [7])  # after the first replay, and before the check
    assert sim.run(10, until=viewer.knows_all)
    assert (viewer.gaps, ranks_of(viewer)) == ("", [1] * (COUNT - 1))


def test_a_viewer_of_one_name_gives_no_rank_and_asks_for_no_other_name():
    sim = SmallQueue(lambda index: False)
    viewer = sim.start(Viewer("cup-7"))
    assert sim.run(10, until=viewer.knows_all)
    assert (viewer.gaps, ranks_of(viewer), sim.fetches) == ("", [None], [])


class NoWildcardReplay(SmallQueue):
    def __init__(self):
        super().__init__(lambda index: False)

    def _subscribe(self, client, packet):
        self._exact = set(packet.topics)
        super()._subscribe(client, packet)

    def _replay(self, client, topic, payload):
        if topic in self._exact:
            self._exact.remove(topic)
            super()._replay(client, topic, payload)


@pytest.mark.parametrize("is_heard_live", [False, True])
def test_a_broker_that_replays_nothing_to_wildcards_never_gives_a_rank(is_heard_live):
    sim = NoWildcardReplay()
    viewer, _ = sim.listing()
    if is_heard_live:
        sim.producer(EXAMPLE, name="worst")

    def has_a_rank():
        if not is_heard_live:
            viewer.track("cup-7", sim.now)
        return any(ranks_of(viewer))

    assert not sim.run(10, until=has_a_rank)
    assert ("wildcards" in viewer.gaps, ranks_of(viewer)) == (True, [None])


def test_the_first_tournament_on_an_empty_broker_is_ranked_after_one_check():
    sim = Simulation(replay=Replay(sends_marker=False))
    viewer = sim.start(Viewer(None))
    assert sim.run(1, until=viewer.knows_all)
    sim.finish(sim.producer(EXAMPLE), EXAMPLE)
    assert sim.run(1, until=lambda: ranks_of(viewer) == [1])
    assert [fetch.name for role, fetch in sim.fetches if role is viewer].count("+") == 1
