"""The web server on the in-memory network: a request happens now or fails, and nothing is lost."""

import pytest
from network import Replay
from oracle import EXAMPLE, assert_exact, codes, random_lines
from simulated_server import ServerSimulation

from rps_core.errors import NameInUse, NoConnection, Unconfirmed, Unseen
from rps_core.protocol.messages import Control
from rps_core.protocol.topics import Envelope
from rps_core.storage import StorageError
from rps_simulator.cleaner import Cleaner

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


def assert_everyone_has(sim, result, lines):
    sim.run(8)
    assert sim.server.view("ann").result == sim.late_view("ann").result == result
    assert sim.stored_log("ann") == (codes(lines), {result.run})
    assert sim.stored("totals", "ann").phase == "finished"


@pytest.mark.parametrize("action", ["remove", "upload"])
@pytest.mark.parametrize(("stall", "error"), [(3, Unseen), (8, NoConnection)])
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
    assert list(sim.server.store.of("ann")) == [seen]


def test_an_upload_that_is_not_confirmed_is_not_tried_again(sim):
    result = finish(sim, EXAMPLE)
    sim.run(1)
    sim.lose(lambda envelope, to: to is None)
    assert type(sim.complete(sim.upload("ann", LINES, result.run, replace=True))) is Unconfirmed
    sim.lose(lambda envelope, to: False)
    restart_broker(sim, {})
    sim.restart_server()
    assert_everyone_has(sim, result, EXAMPLE)


@pytest.mark.parametrize("keeps_running", [True, False])
@pytest.mark.parametrize("save", [0, 1, 2, 3], ids=["empty", "two back", "one back", "unfinished"])
def test_what_a_broker_has_lost_comes_back(sim, save, keeps_running):
    saves, previous = [{}], None
    for lines in EXAMPLE, OTHER:
        previous = finish(sim, lines, previous and previous.run)
        sim.run(1)
        saves.append(dict(sim.retained))
    run = sim.complete(sim.upload("ann", LINES, previous.run, 300.0, replace=True))
    saves.append(dict(sim.retained))
    sim.run(4)
    result = sim.server.view("ann").result
    assert result.run == run
    restart_broker(sim, saves[save])
    if not keeps_running:
        sim.restart_server()
    assert_everyone_has(sim, result, LINES)
    assert sim.server.view("ann").previous == sim.stored("previous", "ann") == previous
    assert type(sim.complete(sim.upload("ann", EXAMPLE, run))) is Unseen


@pytest.mark.parametrize("is_stopped", [False, True])
def test_a_result_survives_the_run_that_replaces_it_and_a_kill(sim, is_stopped):
    result = finish(sim, EXAMPLE)
    run = sim.complete(sim.upload("ann", LINES, result.run, paused=True, replace=True))
    if is_stopped:
        assert sim.complete(sim.server.control("ann", "stop", run=run)) is None
    sim.restart_server()
    restart_broker(sim, {})
    sim.run(3)
    view = sim.late_view("ann")
    assert (view.state.run, view.last_result) == (run, result)
    assert view.phase == ("stopped" if is_stopped else "paused")
    assert sim.server.store.of("ann")[result.run].guide.codes == codes(EXAMPLE)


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


def test_a_run_that_failed_is_resumed_only_when_the_link_comes_back(sim):
    sim.kill(sim.roles["move"])
    run = sim.complete(sim.upload("ann", LINES))
    sim.run(31)
    sim.restart("move")
    sim.run(10)
    assert sim.server.view("ann").phase == "failed"
    restart_broker(sim, sim.retained)
    sim.run(5)
    assert_exact(sim.late_view("ann").result.model_dump(), LINES)
    assert sim.stored("state", "ann").run == run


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
    result = finish(sim, EXAMPLE)
    sim.finish(sim.producer(OTHER, name="bob"), OTHER)
    sim.cut(sim.server.keeper)
    for name in "ann", "bob":
        sim.start(Cleaner(name, timeout=1))
    sim.run(3)
    sim.connect(sim.server.keeper)
    assert_everyone_has(sim, result, EXAMPLE)
    assert sim.server.view("bob").state is sim.stored("state", "bob") is None


def test_a_record_is_never_restored_to_another_broker(sim):
    result = finish(sim, EXAMPLE)
    sim.run(1)
    sim.restart_server(broker="another")
    restart_broker(sim, {})
    assert sim.late_view("ann").state is None
    theirs = finish(sim, OTHER)
    assert sim.complete(sim.remove("ann", theirs.run)) is None
    sim.restart_server()
    assert_everyone_has(sim, result, EXAMPLE)


def test_a_request_that_cannot_be_saved_does_nothing(sim):
    result = finish(sim, EXAMPLE)
    sim.run(1)
    sim.disk_is_full, published = True, len(sim.published)
    for request in (
        sim.remove("ann", result.run),
        sim.upload("ann", LINES, result.run, replace=True),
    ):
        assert type(sim.complete(request)) is StorageError
    assert sim.published[published:] == []
    sim.disk_is_full = False
    sim.run(3)
    sim.restart_server()
    restart_broker(sim, {})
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


def test_restoring_a_result_of_an_earlier_release_blames_no_reporter(sim, caplog):
    result, store = finish(sim, EXAMPLE).model_copy(update={"seal": 123}), sim.server.store
    kept = store.current("ann")
    store.put(kept._replace(record=kept.record.model_copy(update={"result": result})))
    restart_broker(sim, {})
    sim.run(8)
    assert sim.stored("result", "ann").agrees_with(result)
    assert "not retained" not in caplog.text


def test_a_remove_that_meets_an_old_save_is_not_confirmed_and_loses_nothing(sim):
    first = finish(sim, EXAMPLE)
    sim.run(1)
    save = dict(sim.retained)
    result = finish(sim, LINES, first.run)
    sim.run(1)
    removal = sim.server.spawn(sim.remove("ann", result.run))
    assert sim.run(1, until=lambda: not sim.stored("state", "ann"))
    restart_broker(sim, save)
    assert sim.run(5, until=removal.done)
    assert type(removal.result()) is Unconfirmed
    assert_everyone_has(sim, result, LINES)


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


def test_a_stalled_producer_puts_back_the_totals_of_a_run_from_a_shell(sim):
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
