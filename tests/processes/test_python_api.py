"""`play`, `score` and `local_broker`, used from a script and from a running event loop."""

import asyncio
import itertools
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from oracle import EXAMPLE, assert_exact, brief, random_lines, true_rows
from rig import PATIENCE, free_port

from rps_live import (
    BadInput,
    Control,
    NameInUse,
    NoConnection,
    State,
    Subscriber,
    Unfinished,
    local_broker,
    play,
    rounds,
    score,
)
from rps_simulator.parser import guide_file

pytestmark = pytest.mark.any_loop


@pytest.fixture
async def url():
    async with local_broker() as url:
        yield url


async def state_when(url, phase, name="default"):
    async with asyncio.timeout(PATIENCE), Subscriber(url, name) as tournament:
        async for update in tournament:
            if isinstance(update, State) and update.phase == phase:
                return update
    raise AssertionError


def sockets():
    return psutil.Process().net_connections("tcp")


def test_score_takes_a_path_or_lines_with_or_without_line_ends(rig):
    path = rig.guide(EXAMPLE)
    with path.open() as file:
        for guide in (path, str(path), EXAMPLE, ["A Y\n", "B X\r\n", "C Z"], file):
            assert_exact(score(guide).model_dump(), EXAMPLE)


@pytest.mark.parametrize(
    ("guide", "words"),
    [
        (["A Y\n", "B W\n"], "guide: line 2: found 'B W': column 2 must be X, Y or Z"),
        (["A Y", "\ud800"], "guide: line 2: found"),
        ([], "guide: no rounds"),
        ([("A", "Y")], "line 1: expected a string, not tuple"),
        (None, "expected a path or a list of lines"),
        (b"A Y", "expected a path or a list of lines"),
        ("missing.txt", "cannot read the guide missing.txt: No such file"),
        ("a\0b", "cannot read the guide"),
    ],
)
async def test_a_bad_guide_raises_the_commands_error(guide, words):
    with pytest.raises(BadInput, match=words):
        score(guide)
    with pytest.raises(BadInput, match=words):
        await play(guide)


def test_endless_lines_are_refused(monkeypatch):
    monkeypatch.setattr(guide_file, "SIZE_LIMIT", 2**20)
    with pytest.raises(BadInput, match="larger than the limit"):
        score(itertools.repeat("A Y"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"name": "a/b"}, "bad name 'a/b'"),
        ({"name": None}, "bad name"),
        ({"prefix": "a/+"}, "bad prefix"),
        ({"broker": "127.0.0.1"}, "it must start with mqtt://"),
        ({"broker": ""}, "bad broker URL"),
        ({"rate": 0}, "bad rate '0'"),
        ({"rate": "fast"}, "bad rate 'fast'"),
        ({"skip_to": 1.5}, "bad round '1.5'"),
        ({"timeout": 0}, "bad timeout '0'"),
        ({"timeout": "soon"}, "bad timeout 'soon'"),
        ({"without": ["producer"]}, "bad role 'producer'"),
        ({"qos": 2}, "bad QoS '2'"),
    ],
)
async def test_a_bad_argument_raises_the_commands_error(arguments, words):
    with pytest.raises(BadInput, match=words):
        await play(EXAMPLE, **arguments)


async def test_several_play_at_once_on_their_own_brokers_and_on_a_shared_one(url):
    guides = [random_lines(600, seed) for seed in range(4)]
    results = await asyncio.gather(
        play(guides[0]),
        play(guides[1], timeout=None),
        play(guides[2], url, name="cup", rate=5000),
        play(guides[3], url, name="cup", prefix="other"),
    )
    for result, lines in zip(results, guides, strict=True):
        assert_exact(result.model_dump(), lines)
    rows = [brief(row._asdict()) async for row in rounds(url, "cup", 301, run=results[2].run)]
    assert rows == true_rows(guides[2])[300:]


async def test_a_run_without_a_result_raises_one_plain_error(url):
    with pytest.raises(NoConnection, match=r"gave up after 0\.2 s: cannot reach the broker"):
        await play(EXAMPLE, f"mqtt://127.0.0.1:{free_port()}", timeout=0.2)
    with pytest.raises(Unfinished, match="the move scorer"):
        await play(EXAMPLE, url, "alone", without="move", timeout=0.5)
    first = asyncio.create_task(play(EXAMPLE, url, paused=True))
    await state_when(url, "paused")
    with pytest.raises(NameInUse):
        await play(EXAMPLE, url)
    async with Subscriber(url) as tournament:
        await anext(tournament)
        tournament.send(Control(action="stop"))
    with pytest.raises(Unfinished, match="stopped by a control"):
        await first


async def test_cancelling_play_stops_its_run(url):
    playing = asyncio.create_task(play(EXAMPLE, url, rate=0.1))
    await state_when(url, "playing")
    playing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await playing
    assert "cancelled" in (await state_when(url, "stopped")).reason


@pytest.mark.parametrize("seconds", [0, 0.001, 0.003, 0.01, 0.03, 0.2])
async def test_cancelling_play_at_any_moment_leaves_no_task_or_socket(seconds):
    tasks, before = asyncio.all_tasks(), sockets()
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(seconds):
            await play(EXAMPLE, rate=0.1)
    assert asyncio.all_tasks() == tasks
    assert [each for each in sockets() if each not in before] == []


async def test_play_does_not_need_the_default_thread_pool():
    loop, release = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    busy = loop.run_in_executor(None, release.wait)
    try:
        assert_exact((await asyncio.wait_for(play(EXAMPLE), PATIENCE)).model_dump(), EXAMPLE)
    finally:
        release.set()
        await busy


SCRIPT = """
import asyncio, gc, logging, os, signal, sys
import rps_live

def settings():
    signals = [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGCHLD)]
    levels = [logging.getLogger(each).level for each in (None, "rps", "amqtt", "asyncio")]
    return (signals, levels, logging.root.handlers[:], sys.getswitchinterval(), gc.isenabled(),
            gc.get_freeze_count(), dict(os.environ), sys.stdout, sys.stderr)

async def main():
    before = settings()
    result = await rps_live.play(["them,me", "A Y", "B X", "C Z"])  # the header causes a warning
    assert settings() == before
    print(result.model_dump_json())

os.register_at_fork(before=lambda: print("forked"))
asyncio.run(main())
"""


def test_in_a_script_play_prints_nothing_forks_nothing_and_changes_no_setting(rig):
    script = rig.start(sys.executable, "-Walways::ResourceWarning", rig.file(SCRIPT, ".py"))
    assert_exact(script.result(), EXAMPLE)
    assert script.err == ""


BESIDE_OWN_MODULES = """
import asyncio, json, sys
from rps_live import *

loaded = [each for each in ("amqtt", "aiohttp") if each in sys.modules]
print(json.dumps([loaded, score(["A Y"]).move.total, asyncio.run(play(["A Y"])).move.total]))
"""


def test_in_a_project_with_its_own_simulator_and_consumers(rig):
    for own_file in ("simulator.py", "consumers.py"):
        (rig.folder / own_file).write_text("raise SystemExit('the project was imported')")
    assert rig.start(sys.executable, rig.file(BESIDE_OWN_MODULES, ".py")).result() == [[], 8, 8]
    assert "rps-live" in rig.rps("--version", env={"PYTHONPATH": "."}, cwd=rig.folder).ends().out


TAKEN_NAME = """
import asyncio, rps_live

async def main():
    async with rps_live.local_broker() as url:
        await rps_live.play(["A Y"], url)
        await rps_live.play(["B X"], url)

asyncio.run(main())
"""


def test_the_traceback_for_a_taken_name_shows_name_in_use_and_advises_the_keyword():
    command = [sys.executable, "-c", TAKEN_NAME]
    traceback = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stderr
    last_line = traceback.splitlines()[-1]
    assert last_line.startswith("rps_core.errors.NameInUse: 'default' holds the result of another")
    assert last_line.endswith("choose another name, or pass replace=True")
    assert traceback.count("Traceback") == 1
    assert "--replace" not in traceback
