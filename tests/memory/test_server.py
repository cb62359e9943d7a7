"""The web server on the in-memory network: a request happens now or fails, and nothing is lost."""

import pytest
from network import Replay
from oracle import EXAMPLE, assert_exact, codes, random_lines
from simulated_server import ServerSimulation

from rps_core.errors import NameInUse, NoConnection, Unconfirmed
from rps_core.protocol.messages import Control
from rps_core.protocol.topics import Envelope
from rps_core.storage import NotSaved, StorageError
from rps_simulator.cleaner import Cleaner
from rps_web.errors import PreconditionFailed
from rps_web.keeper import RETRY_AFTER

LINES, OTHER = random_lines(600), random_lines(50)


@pytest.fixture(params=[Replay(), Replay(sends_marker=False)], ids=["embedded", "outside"])
def sim(request):
    with ServerSimulation(request.param).running() as sim:
        sim.run(1)
        yield sim


def finish(sim, lines, seen=None):
    """Upload a guide, and return its result as soon as a response could show it."""
    run, view = sim.complete(sim.upload("ann", lines, seen, replace=True)), sim.server.view("ann")
    assert sim.run(10, until=lambda: view.result and view.result.run == run)
    sim.complete(sim.server.before_response())
    return view.result


def restart_broker(sim, retained, after=0.5):
    sim.stop_broker(retained)
    sim.run(after)
    sim.start_broker()


def listed_lengths(sim):
    listed = sim.server.keeper.listed
    return {name: [each.guide.rounds for each in records] for name, records in listed.items()}


def assert_everyone_has(sim, result, lines):
    sim.run(8)
    assert sim.server.view("ann").result == sim.late_view("ann").result == result
    assert sim.stored_log("ann") == (codes(lines), {result.run})
    assert sim.stored("totals", "ann").phase == "finished"


@pytest.mark.parametrize("action", ["remove", "upload"])
@pytest.mark.parametrize(("stall", "error"), [(3, PreconditionFailed), (8, NoConnection)])
def test_a_request_never_reaches_a_run_that_its_user_has_not_seen(sim, action, stall, error):
    seen = finish(sim, EXAMPLE).run
    sim.run(1)
    sim.stall("server")
    theirs = sim.finish(sim.producer(LINES, name="ann"), LINES)
    sim.after(stall, sim.release, "server")
    request = (
        sim.remove("ann", seen)
        if action == "remove"
        else sim.upload("ann", OTHER, seen, replace=True)
    )
    assert type(sim.complete(request)) is error
    assert_everyone_has(sim, theirs, LINES)
    restart_broker(sim, sim.retained)
    assert_everyone_has(sim, theirs, LINES)
    assert sim.server.store.names == {}  # their result has replaced it


def test_an_upload_that_is_not_confirmed_is_not_tried_again(sim):
    result = finish(sim, EXAMPLE)
    sim.run(1)
    sim.lose(lambda envelope, to: to is None)
    assert type(sim.complete(sim.upload("ann", LINES, result.run, replace=True))) is Unconfirmed
    sim.lose(lambda envelope, to: False)
    sim.restart_server()
    assert_everyone_has(sim, result, EXAMPLE)
    assert listed_lengths(sim) == {}


@pytest.mark.parametrize("keeps_running", [True, False])
def test_what_a_broker_has_lost_is_listed_and_not_played_unasked(sim, keeps_running, caplog):
    finish(sim, LINES)
    sim.run(1)
    restart_broker(sim, {})
    if not keeps_running:
        sim.restart_server()
    published = len(sim.published)
    sim.run(10)
    restart_broker(sim, {})
    sim.run(10)
    assert (sim.published[published:], listed_lengths(sim)) == ([], {"ann": [600]})
    assert caplog.text.count("the broker has no run of 1 kept guide;") == 1
    run = sim.complete(sim.play_listed(sim.server.keeper.listed["ann"][0]))
    sim.run(2)
    assert_exact(sim.late_view("ann").result.model_dump(), LINES)
    assert (listed_lengths(sim), list(sim.server.store.names["ann"])) == ({}, [run])


@pytest.mark.parametrize(
    ("lines", "replace", "is_accepted"),
    [(OTHER, False, False), (LINES, False, True), (OTHER, True, True)],
)
def test_a_listed_guide_protects_its_name_from_another(sim, lines, replace, is_accepted):
    finish(sim, LINES)
    sim.run(1)
    restart_broker(sim, {})
    sim.run(2)
    answer = sim.complete(sim.upload("ann", lines, replace=replace))
    sim.run(2)
    assert type(answer) is (str if is_accepted else PreconditionFailed)
    assert listed_lengths(sim) == ({} if is_accepted else {"ann": [600]})


def test_a_listed_guide_is_not_played_over_a_run_that_its_user_has_not_seen(sim):
    finish(sim, LINES)
    sim.run(1)
    restart_broker(sim, {})
    theirs = sim.finish(sim.producer(EXAMPLE, name="ann"), EXAMPLE)
    sim.run(1)
    [record] = sim.server.keeper.listed["ann"]
    assert type(sim.complete(sim.play_listed(record))) is PreconditionFailed
    assert sim.complete(sim.remove("ann", theirs.run)) is None
    sim.run(1)
    assert listed_lengths(sim) == {"ann": [600]}  # they removed the run, and not this guide


@pytest.mark.parametrize("is_still_playing", [False, True])
def test_a_guide_that_a_shell_has_replaced_does_not_come_back(sim, is_still_playing):
    finish(sim, EXAMPLE)
    sim.run(1)
    theirs = sim.producer(LINES, 100.0, name="ann")
    sim.run(2 if is_still_playing else 10)
    restart_broker(sim, {})
    sim.finish(theirs, LINES)
    sim.run(5)
    finished = [each.rounds for each in sim.messages("totals") if each.phase == "finished"]
    assert (finished, sim.server.store.names) == ([3, 600], {})


def test_a_clear_that_the_server_did_not_see_is_not_undone(sim):
    finish(sim, EXAMPLE)
    sim.run(1)
    sim.server.kill()
    sim.start(Cleaner("ann", timeout=1))
    sim.run(2)
    sim.restart_server()
    assert (sim.late_view("ann").state, listed_lengths(sim)) == (None, {"ann": [3]})


def test_an_old_save_resumes_an_upload_at_the_pace_of_its_state(sim):
    run = sim.complete(sim.upload("ann", LINES, rate=50.0))
    assert sim.complete(sim.server.control("ann", "rate", value=200)) is None
    save = dict(sim.retained)
    sim.run(6)
    restart_broker(sim, save)
    sim.run(8)
    assert_exact(sim.late_view("ann").result.model_dump(), LINES)
    assert (sim.stored("state", "ann").run, sim.stored("state", "ann").rate) == (run, 200)


def test_an_old_save_does_not_resume_a_run_that_was_stopped(sim):
    run = sim.complete(sim.upload("ann", LINES, rate=50.0))
    save = dict(sim.retained)
    assert sim.complete(sim.server.control("ann", "stop", run=run)) is None
    sim.run(0.1)
    sim.restart_server()
    restart_broker(sim, save)
    sim.run(5)
    assert sim.late_view("ann").phase == "interrupted"


def test_another_guides_unfinished_upload_protects_its_name_while_the_server_restarts(sim):
    run = sim.complete(sim.upload("ann", LINES, paused=True))
    sim.server.kill()
    shell = sim.producer(EXAMPLE, name="ann", replace=False)
    assert sim.run(3, until=lambda: shell.done)
    assert "holds an unfinished run of another guide" in str(shell.ending)
    sim.restart_server()
    sim.run(3)
    assert (sim.late_view("ann").phase, sim.stored("state", "ann").run) == ("paused", run)


def test_a_resumption_that_fails_is_tried_again_after_a_pause(sim, monkeypatch):
    run, attempts = sim.complete(sim.upload("ann", LINES, paused=True)), []
    sim.restart_server()

    async def refuse(name, role):
        attempts.append(sim.now)
        raise NoConnection("the broker refused the login")

    with monkeypatch.context() as patch:
        patch.setattr(sim.server.writers, "_run_role", refuse)
        sim.run(1.5 * RETRY_AFTER)
    sim.run(RETRY_AFTER)
    assert len(attempts) == 2
    assert (sim.late_view("ann").phase, sim.stored("state", "ann").run) == ("paused", run)


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("is_paused", [False, True])
def test_a_stalled_producer_does_not_displace_the_upload_that_took_its_name(
    sim, is_paused, is_killed
):
    old = sim.producer(OTHER, 10.0, is_paused, "ann")
    sim.run(1)
    sim.stall(old)
    sim.run(3)
    result = finish(sim, LINES, old.state.run)
    sim.run(1)
    if is_killed:
        sim.kill(old)
    sim.release(old)
    assert_everyone_has(sim, result, LINES)
    assert is_killed or isinstance(old.ending, NameInUse)


@pytest.mark.parametrize("outage", [29.4, 45])
def test_an_upload_outlasts_an_outage(sim, outage):
    run = sim.complete(sim.upload("ann", LINES, rate=100.0))
    sim.run(1)
    restart_broker(sim, sim.retained, after=outage)
    assert sim.run(20, until=lambda: sim.server.view("ann").result)
    assert sim.server.view("ann").result.run == run
    assert "failed" not in {state.phase for state in sim.messages("state")}


def test_the_timeout_of_a_producer_begins_again_on_reconnecting(sim):
    producer = sim.producer(LINES, 100.0)
    sim.run(2)
    sim.stop_broker(sim.retained)
    sim.run(29.4)
    sim.start_broker(delay=lambda: 1.5)
    sim.connect(producer)
    sim.finish(producer, LINES)


def test_a_run_that_failed_is_not_resumed(sim):
    sim.kill(sim.roles["move"])
    sim.complete(sim.upload("ann", LINES))
    sim.run(31)
    sim.restart("move")
    restart_broker(sim, sim.retained)
    sim.run(10)
    assert sim.late_view("ann").phase == "failed"


def test_a_stop_just_after_a_restart_stops_the_run(sim):
    run = sim.complete(sim.upload("ann", LINES, rate=5.0))
    sim.restart_server()
    sim.run(0.4)
    assert sim.complete(sim.server.control("ann", "stop", run=run)) is None
    assert sim.late_view("ann").phase == "stopped"


def test_a_clear_that_the_server_sees_is_a_removal(sim):
    finish(sim, EXAMPLE)
    sim.run(1)
    sim.start(Cleaner("ann", timeout=1))
    sim.run(2)
    sim.restart_server()
    assert (sim.late_view("ann").state, sim.server.store.names) == (None, {})


def test_after_an_outage_the_server_agrees_with_the_broker(sim):
    finish(sim, EXAMPLE)
    sim.finish(sim.producer(OTHER, name="bob"), OTHER)
    sim.cut(sim.server.keeper)
    for name in "ann", "bob":
        sim.start(Cleaner(name, timeout=1))
    sim.run(3)
    sim.connect(sim.server.keeper)
    sim.run(3)
    assert sim.server.view("ann").state is sim.server.view("bob").state is None


def test_an_upload_that_cannot_be_saved_does_nothing(sim):
    result = finish(sim, EXAMPLE)
    sim.run(1)
    sim.disk_is_full, published = True, len(sim.published)
    assert type(sim.complete(sim.upload("ann", LINES, result.run, replace=True))) is StorageError
    assert sim.published[published:] == []
    sim.disk_is_full = False
    sim.run(3)
    sim.restart_server()
    assert_everyone_has(sim, result, EXAMPLE)
    assert list(sim.server.store.names["ann"]) == [result.run]


def test_a_remove_that_cannot_be_saved_says_that_it_has_acted(sim):
    result = finish(sim, EXAMPLE)
    sim.run(1)
    sim.disk_is_full = True
    assert type(sim.complete(sim.remove("ann", result.run))) is NotSaved
    assert sim.late_view("ann").state is None


def test_a_request_whose_role_is_held_up_past_the_deadline_writes_nothing(sim):
    result = finish(sim, EXAMPLE)
    sim.run(1)
    sim.server.writers.cancel = lambda name: None  # as if the role got its turn first
    upload = sim.server.spawn(sim.upload("ann", LINES, result.run, replace=True))
    assert sim.run(1, until=lambda: "ann" in sim.server.writers.jobs)
    sim.stall("server")
    sim.run(6)
    sim.release("server")
    assert type(upload.result()) is NoConnection
    assert_everyone_has(sim, result, EXAMPLE)


def test_an_idle_server_does_no_work_for_each_name(sim, monkeypatch):
    finish(sim, EXAMPLE)
    sim.restart_server()
    sim.run(15)
    keeper, counts = sim.server.keeper, (len(sim.published), len(sim.fetches))
    monkeypatch.setattr(keeper, "store", None)
    monkeypatch.setattr(keeper.tournaments["ann"], "check_silence", None)
    sim.run(60)
    assert (len(sim.published), len(sim.fetches)) == counts


def test_a_producer_that_took_the_name_during_a_stall_does_not_wipe_a_later_upload(sim):
    dead = sim.producer(OTHER, paused=True, name="ann")
    sim.run(1)
    sim.kill(dead)
    sim.run(1)
    stalled = sim.producer(EXAMPLE, name="ann")  # it waits for the lease to expire
    sim.run(1)
    sim.stall(stalled)
    result = finish(sim, LINES, dead.state.run)
    sim.run(2)
    sim.release(stalled)
    assert_everyone_has(sim, result, LINES)


def test_a_stalled_producer_does_not_overwrite_the_totals_of_a_run_from_a_shell(sim):
    stalled = sim.producer(LINES, rate=1.0, name="ann")
    assert sim.run(3, until=lambda: sim.stored("score/move", "ann"))
    sim.stall(stalled)
    sim.publish(Envelope("ann", "control", Control(action="step")))
    sim.run(2)
    winner = sim.producer(EXAMPLE, name="ann")
    assert sim.run(5, until=lambda: winner.done)
    sim.release(stalled)
    sim.run(2)
    totals = sim.stored("totals", "ann")
    assert (totals.run, totals.phase, totals.outcome_total) == (winner.state.run, "finished", 12)


def test_a_resumption_whose_first_state_never_arrived_leaves_an_emptied_name_alone(sim):
    sim.complete(sim.upload("ann", LINES, paused=True))
    sim.run(0.1)
    sim.restart_server()
    sim.lose(lambda envelope, to: to is None)
    assert sim.run(3, until=lambda: sim.lost)
    sim.lose(lambda envelope, to: False)
    restart_broker(sim, {})
    sim.run(3)
    assert (sim.stored("state", "ann"), listed_lengths(sim)) == (None, {"ann": [600]})


def test_a_run_that_is_cleared_while_its_producer_is_stalled_keeps_its_guide(sim):
    run = sim.complete(sim.upload("ann", LINES, paused=True))
    producer = sim.server.writers.producer_of("ann")
    sim.freeze(producer)
    cleaner = sim.start(Cleaner("ann", timeout=5))
    assert sim.run(5, until=lambda: cleaner.done)
    sim.thaw(producer)
    sim.run(2)
    assert (sim.stored("state", "ann").run, list(sim.server.store.names["ann"])) == (run, [run])


def test_a_run_that_a_wildcard_did_not_replay_is_never_listed(sim, monkeypatch):
    finish(sim, EXAMPLE)
    sim.run(1)
    subscribe = sim._subscribe

    def replay_nothing_to_wildcards(client, packet):
        with monkeypatch.context() as patch:
            patch.setattr(sim, "retained", {} if "+" in packet.topics[0] else sim.retained)
            subscribe(client, packet)

    monkeypatch.setattr(sim, "_subscribe", replay_nothing_to_wildcards)
    sim.restart_server()
    assert not sim.run(5, until=lambda: listed_lengths(sim))
    assert sim.server.view("ann").result


def test_a_run_whose_producer_is_reconnecting_is_not_listed(sim):
    sim.complete(sim.upload("ann", LINES, paused=True))
    sim.stop_broker({})
    sim.broker_is_up = True
    sim.connect(sim.server.keeper)
    sim.after(2, sim.start_broker)
    assert not sim.run(5, until=lambda: listed_lengths(sim))


def test_the_last_results_guide_is_kept_while_the_name_plays_another(sim):
    result = finish(sim, EXAMPLE)
    sim.complete(sim.upload("ann", LINES, result.run, paused=True, replace=True))
    assert sim.server.store.guides[result.run].codes == codes(EXAMPLE)


def test_the_embedded_broker_has_saved_a_run_by_the_time_of_its_202():
    with ServerSimulation().running() as sim:
        saves = []
        sim.save_broker = lambda: saves.append(sim.stored("state", "ann").run)
        assert [sim.complete(sim.upload("ann", LINES, paused=True))] == saves
