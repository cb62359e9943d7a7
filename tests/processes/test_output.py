"""A run gets its result even if stdin, stdout or stderr is closed or blocked."""

import errno
import io
import os
import pty
import signal
import sys
import threading
from contextlib import suppress
from unittest.mock import Mock

import pytest
from oracle import EXAMPLE, assert_exact
from rig import RPS, until

from rps_cli.output import BACKLOG, ClosedPipe, announce, background_output, write
from rps_core.errors import BadInput
from rps_simulator.parser import guide_file


@pytest.fixture
def broken_outputs():
    """File descriptors that cannot be written to, by what is wrong with them."""
    ends = {"closed-pipe": os.pipe(), "full-pipe": os.pipe(), "closed-terminal": pty.openpty()}
    os.close(ends["closed-pipe"][0])
    os.close(ends["closed-terminal"][0])
    unread, full = ends["full-pipe"]
    os.set_blocking(full, False)
    with suppress(BlockingIOError):
        while True:
            os.write(full, b"x")
    os.set_blocking(full, True)
    outputs = {kind: writer for kind, (_, writer) in ends.items()}
    yield outputs
    for descriptor in (unread, *outputs.values()):
        os.close(descriptor)


def test_consumers_with_broken_output_keep_working_and_obey_sigterm(mosquitto, broken_outputs):
    """Each kind of output has a tournament of its own, so that they can be tested together."""
    roles = [
        mosquitto.rps(*command, "--name", kind, stdout=output, stderr=output)
        for kind, output in broken_outputs.items()
        for command in (["consume", "move"], ["consume", "outcome"], ["report"])
    ]
    for _ in range(3):
        for producer in [mosquitto.produce(EXAMPLE, "--name", kind) for kind in broken_outputs]:
            assert_exact(producer.result(), EXAMPLE)
    for role in [role.signal(signal.SIGTERM) for role in roles]:
        role.ends(2)


@pytest.mark.parametrize("role", ["reporter", "move"])
def test_a_result_that_a_stalled_reader_never_took_is_an_error(mosquitto, broken_outputs, role):
    command = ["report"] if role == "reporter" else ["consume", role]
    stalled = mosquitto.rps(*command, "--json", stdout=broken_outputs["full-pipe"])
    for other in {"move", "outcome", "reporter"} - {role}:
        mosquitto.consumer(other)
    mosquitto.produce(EXAMPLE).result()
    stalled.signal(signal.SIGTERM).ends(2)
    assert stalled.err.endswith("rps: the output is short: stdout did not take 1 result\n")


def announce_to_a_stalled_reader(monkeypatch, printed, count):
    reading = threading.Event()
    stdout = Mock(write=lambda text: reading.wait() and printed.append(text))
    monkeypatch.setattr(sys, "stdout", stdout)
    with background_output():
        for number in range(count):
            announce(str(number))
        reading.set()


def test_results_wait_for_a_reader_that_comes_back(monkeypatch):
    announce_to_a_stalled_reader(monkeypatch, printed := [], 1300)
    assert printed == [f"{number}\n" for number in range(1300)]


def test_results_beyond_the_backlog_are_an_error_at_once_and_at_the_end(monkeypatch, caplog):
    with pytest.raises(BadInput, match="did not take 7 results"):
        announce_to_a_stalled_reader(monkeypatch, printed := [], BACKLOG + 7)
    assert len(printed) == BACKLOG
    assert "cannot write to stdout" in caplog.text


def test_a_producer_with_broken_stderr_prints_its_result(rig, mosquitto, broken_outputs):
    guide, tap = rig.guide(EXAMPLE), mosquitto.tap()
    producers = [
        mosquitto.rps("produce", guide, "--json", "--name", kind, stderr=output)
        for kind, output in broken_outputs.items()
    ]
    for kind in broken_outputs:
        tap.sees("state", lambda state: state["waiting_for"], kind)  # it has tried to log that
    mosquitto.consumers()
    until(lambda: all(producer.out for producer in producers))
    assert [producer.out.count('"total":15') for producer in producers] == [1, 1, 1]


def test_a_stream_that_is_closed_from_the_start(rig, mosquitto):
    play = f"{RPS} play {rig.guide(['them,me', *EXAMPLE])} --broker {mosquitto.url}"
    closings = {"stdin": "<&-", "stderr": "2>&-", "all": "<&- >&- 2>&-"}
    commands = [f"exec {play} --name {name} {closing}" for name, closing in closings.items()]
    for process in [rig.start("sh", "-c", command) for command in commands]:
        process.ends(0)
    retained = mosquitto.retained()
    for name in closings:
        assert_exact(retained[f"rps/{name}/result"], EXAMPLE)


def test_a_loop_ends_when_stdout_closes_and_publishes_that(mosquitto):
    theirs, ours = os.pipe()
    os.close(theirs)
    mosquitto.rps("play", mosquitto.rig.guide(EXAMPLE), "--loop", stdout=ours).ends(0)
    os.close(ours)
    state = mosquitto.retained()["rps/default/state"]
    assert (state["phase"], state["loop"]) == ("finished", False)


@pytest.mark.parametrize(("platform", "error"), [("win32", ClosedPipe), ("linux", BadInput)])
def test_an_invalid_argument_is_a_closed_pipe_only_on_windows(monkeypatch, platform, error):
    stdout = Mock(**{"write.side_effect": OSError(errno.EINVAL, "Invalid argument")})
    monkeypatch.setattr("rps_cli.output.sys", Mock(platform=platform, stdout=stdout))
    with pytest.raises(error):
        write("a row")


@pytest.mark.parametrize(("platform", "keys"), [("win32", "Ctrl-Z and Enter"), ("linux", "Ctrl-D")])
def test_a_guide_that_is_typed_gets_the_keys_that_end_it(monkeypatch, caplog, platform, keys):
    terminal = Mock(buffer=io.BytesIO(b"A Y\n"), **{"isatty.return_value": True})
    monkeypatch.setattr(
        "rps_simulator.parser.guide_file.sys", Mock(platform=platform, stdin=terminal)
    )
    caplog.set_level("INFO", "rps")
    guide_file.load("-")
    assert caplog.messages == [f"type the guide, and end it with {keys}"]
