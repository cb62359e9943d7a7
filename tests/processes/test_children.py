"""What happens in a command's child processes reaches its user, and a hang-up stops a service."""

import os
import re
import resource
import signal
import sys
from functools import partial

import psutil
import pytest
from rig import RPS, Port, free_port

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="commands fork only on Linux")


def broker_of(rig, process):
    return Port(rig, int(re.search(r"broker at mqtt://127.0.0.1:(\d+)", process.err)[1]))


def test_a_scorers_warning_about_junk_is_shown_once(rig):
    play = rig.rps("play", rig.guide(["A Y"]), "--paused", "--json").says("paused")
    broker = broker_of(rig, play)
    broker.publish("rps/default/rounds", "junk")
    play.says("ignored a message on rps/default/rounds")
    broker.control("resume")
    assert play.ends().err.count("ignored a message on rps/default/rounds") == 1


def test_a_crash_in_a_child_exits_with_1_and_its_traceback(rig):
    bug = "from rps_consumers.scorer import Scorer; Scorer.tick = lambda *_: 1 / 0"
    main = [sys.executable, "-c", f"{bug}; from rps_cli.main import main; main()"]
    play = rig.start(*main, "play", rig.guide(["A Y"]))
    play.says("ZeroDivisionError")
    rig.processes.remove(play)  # the rig allows no traceback
    assert play.popen.wait() == 1
    assert "in <lambda>" in play.err


def test_serve_exits_with_2_if_its_brokers_last_save_fails(rig):
    serve = rig.rps("serve", "--port", 0, "--data", rig.folder / "data").says("serving")
    for child in psutil.Process(serve.popen.pid).children():
        child.rlimit(resource.RLIMIT_FSIZE, (50_000, resource.RLIM_INFINITY))
    broker_of(rig, serve).publish("large", "x" * 100_000, "-r")
    serve.says("cannot save").signal(signal.SIGTERM).ends(2)
    assert "the latest results were not saved" in serve.err.splitlines()[-1]


def test_a_hang_up_stops_a_service_with_0_and_all_is_saved(rig):
    data = rig.folder / "data"
    heed_hang_ups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # even under nohup
    serve = rig.rps("serve", "--port", 0, "--data", data, preexec_fn=heed_hang_ups).says("serving")
    broker_of(rig, serve).publish("kept", "1", "-r")
    for _ in ("from the shell", "from the terminal"):
        os.killpg(serve.popen.pid, signal.SIGHUP)
    assert serve.ends(0).err.count(f"the data folder is {data}\n") == 1

    broker = Port(rig, free_port())
    ignoring = rig.start("nohup", RPS, "broker", "--port", broker.port, "--data", data)
    ignoring.says("the broker is at").signal(signal.SIGHUP)
    assert broker.retained("kept") == {"kept": 1}
    assert ignoring.popen.poll() is None
    assert f"the data folder is {data}\n" in ignoring.err
