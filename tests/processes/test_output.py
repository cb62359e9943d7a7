"""A run gets its result even if stdin, stdout or stderr is closed or blocked."""

import os
import pty
import signal
from contextlib import suppress

import pytest
from oracle import EXAMPLE, assert_exact
from rig import RPS, until


@pytest.fixture(params=["closed pipe", "full pipe", "closed terminal"])
def broken_output(request):
    theirs, ours = pty.openpty() if "terminal" in request.param else os.pipe()
    if request.param == "full pipe":
        os.set_blocking(ours, False)
        with suppress(BlockingIOError):
            while True:
                os.write(ours, b"x")
        os.set_blocking(ours, True)
        yield ours
        os.close(theirs)
    else:
        os.close(theirs)
        yield ours
    os.close(ours)


def test_consumers_with_broken_output_keep_working_and_obey_sigterm(mosquitto, broken_output):
    commands = [["consume", "move"], ["consume", "outcome"], ["report"]]
    roles = [mosquitto.rps(*each, stdout=broken_output, stderr=broken_output) for each in commands]
    for _ in range(3):
        assert_exact(mosquitto.produce(EXAMPLE).result(), EXAMPLE)
    for role in roles:
        role.signal(signal.SIGTERM).ends(0)


def test_a_producer_with_broken_stderr_prints_its_result(rig, mosquitto, broken_output):
    guide = rig.guide(EXAMPLE)
    tap, producer = mosquitto.tap(), mosquitto.rps("produce", guide, "--json", stderr=broken_output)
    tap.sees("state", lambda state: state["waiting_for"])  # by now it has tried to log that
    mosquitto.consumers()
    assert until(lambda: producer.out).count('"total":15') == 1


@pytest.mark.parametrize("closing", ["<&-", "2>&-", "<&- >&- 2>&-"])
def test_a_stream_that_is_closed_from_the_start(rig, mosquitto, closing):
    guide = rig.guide(["them,me", *EXAMPLE])
    rig.start("sh", "-c", f"exec {RPS} play {guide} --broker {mosquitto.url} {closing}").ends(0)
    assert_exact(mosquitto.retained()["rps/default/result"], EXAMPLE)


def test_a_loop_ends_when_stdout_closes_and_publishes_that(mosquitto):
    theirs, ours = os.pipe()
    os.close(theirs)
    mosquitto.rps("play", mosquitto.rig.guide(EXAMPLE), "--loop", stdout=ours).ends(0)
    os.close(ours)
    state = mosquitto.retained()["rps/default/state"]
    assert (state["phase"], state["loop"]) == ("finished", False)
