"""The manual's payloads, programs, recipes and links, each read from the manual and tried."""

import ast
import csv
import json
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import urlopen

import pytest
from oracle import EXAMPLE
from rig import PATIENCE, ROOT, Port, free_port, need, until

import rps_live
from rps_core.protocol.topics import CHANNELS, decode

# These differ from one run to the next.
VARYING = {"run", "producer", "seal", "started_at", "sent_at", "finished_at", "elapsed", "seconds"}
VARYING |= {"first_round_at", "rate", "p50_ms", "p99_ms", "duplicates"}
EXAMPLE_TOPICS = {"log/K": "log/0", "status/ROLE": "status/move"}


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def section(page, heading):
    """The text of a page under this heading, up to the next heading."""
    text = (ROOT / "docs" / page).read_text()
    return re.search(rf"^##+ {heading}\n(.*?)(?=^##+ |\Z)", text, re.M | re.S)[1]


def steady(payload):
    """The payload with every field, but without the values that vary."""
    if not isinstance(payload, dict):
        return payload
    return {key: None if key in VARYING else steady(value) for key, value in payload.items()}


def test_each_documented_payload_is_a_real_one_with_its_required_fields(mosquitto):
    tap = mosquitto.tap()
    play = mosquitto.play(EXAMPLE, "--rate", 0.001, "--qos", 1)
    sections = (ROOT / "docs/topics.md").read_text().split("\n### `")[1:]
    documented = {text.split("`")[0]: text for text in sections}
    tap.sees("state", lambda state: state["phase"] == "playing")
    [control] = code_blocks(documented["control"], "json")
    mosquitto.publish("rps/default/control", control.strip())  # it raises the rate
    result = play.result()
    mosquitto.play(EXAMPLE).result()
    assert tap.sees("previous") == result
    del documented["previous"]  # the manual refers to `result` for it

    published = {topic.split("/")[2] for _, topic, _ in tap.rows()} - {"previous"}
    assert {heading.split("/")[0] for heading in documented} == published
    for heading, text in documented.items():
        channel = EXAMPLE_TOPICS.get(heading, heading)
        [payload] = code_blocks(text, "json")
        assert steady(json.loads(payload)) in map(steady, tap.on(channel)), heading
        message = decode("rps", f"rps/default/{channel}", payload.encode(), False).message
        required = {key for key, field in type(message).model_fields.items() if field.is_required()}
        listed = re.search(r"^Required: (.*?)\.$", text, re.M | re.S)[1]
        assert set(re.findall(r"`(\w+)`", listed)) == required, heading


def test_the_documented_script_and_pytest_fixture_work(rig):
    script, fixture, test = code_blocks((ROOT / "docs/python.md").read_text(), "python")
    ran = rig.start(sys.executable, "-c", script, cwd=ROOT)
    (rig.folder / "test_mine.py").write_text(fixture + test)
    only_asyncio = ["--disable-plugin-autoload", "-p", "pytest_asyncio.plugin"]
    tested = rig.start(sys.executable, "-m", "pytest", *only_asyncio, cwd=rig.folder)
    assert "1 passed" in tested.ends().out
    total, example, _, last_row = ran.ends().out.splitlines()
    assert example == "15 12"
    assert last_row.startswith(f"2500 {total} ")


def test_the_documented_subscriber_follows_two_runs_and_a_removal(rig, broker):
    [script] = code_blocks(section("topics.md", "Subscribing"), "python")
    runs = [broker.play(EXAMPLE).result()["run"]]
    subscriber = rig.start(sys.executable, "-uc", script.replace("1883", str(broker.port)))
    subscriber.says("finished")
    runs.append(broker.play(EXAMPLE, "--rate", 50).result()["run"])
    broker.control("clear")
    lines = subscriber.says("None").out.splitlines()
    *totals, removed = (
        ast.literal_eval(line.removeprefix("rps/default/totals ")) for line in lines
    )
    assert [each["run"] for each in totals if each["phase"] == "finished"] == runs
    assert list(dict.fromkeys(each["move_total"] for each in totals[1:])) == [0, 8, 9, 15]
    assert removed is None


def test_the_documented_role_stops_a_run(rig, broker):
    text = section("your-own-code.md", "A role")
    [script] = code_blocks(text, "python")
    role = rig.start(sys.executable, "-c", script.replace("1883", str(broker.port)))
    play = broker.rps(*re.search(r"`rps (play .*?)`", text)[1].split(), cwd=ROOT)
    assert "stopped by a control" in play.ends(4).err
    assert re.fullmatch(r"stopped after \d+ rounds\n", role.ends().out)


def test_each_channels_model_is_documented_for_a_role_and_can_be_imported():
    table = section("your-own-code.md", "A role").split("| channel | model |")[1]
    documented = {
        channel: getattr(rps_live, model)
        for channels, model in re.findall(r"^\| (.*?) \| `(\w+)`", table, re.M)
        for channel in re.findall("`(.*?)`", channels)
    }
    real = {re.sub("status/.*", "status/ROLE", key): model for key, model in CHANNELS.items()}
    assert documented == real | {"log/K": rps_live.Page}
    for channel, model in documented.items():
        assert model.__name__ in rps_live.__all__
        assert re.search(rf"{channel}.* {model.__name__}$", rps_live.Role.__doc__, re.M)


def test_the_documented_notifier_gives_each_result_once_across_a_restart_and_a_removal(rig, broker):
    [script] = code_blocks(section("topics.md", "Notifying once for each result"), "python")
    script = script.replace("1883", str(broker.port))
    broker.play(EXAMPLE, "--name", "ann").result()
    first = rig.start(sys.executable, "-c", script, cwd=rig.folder).says("ann")
    run = broker.play(EXAMPLE, "--name", "ann").result()["run"]  # the same totals, as a new run
    until(lambda: run in (rig.folder / "notified.txt").read_text())
    first.kill()
    assert first.out == "rps/ann/totals 15 12\n" * 2

    broker.play(["A Y"], "--name", "bob").result()
    second = rig.start(sys.executable, "-c", script, cwd=rig.folder).says("bob")
    broker.control("clear", "--name", "bob")
    broker.play(["B X"], "--name", "cy").result()
    assert second.says("cy").out == "rps/bob/totals 8 4\nrps/cy/totals 1 1\n"


def test_after_a_producer_is_killed_totals_stays_playing_and_its_status_goes_offline(broker):
    broker.consumers()
    tap, producer = broker.tap(), broker.produce(EXAMPLE, "--rate", 0.001)
    tap.sees("totals", lambda totals: totals["phase"] == "playing")
    producer.kill()
    tap.sees("status/producer", lambda status: status["status"] == "offline")
    assert broker.retained()["rps/default/totals"]["phase"] == "playing"


@pytest.fixture
def shell(rig):
    """Starts a shell script in the test's folder, and afterward kills all that it has started."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin:/usr/local/sbin"
    shells = []

    def start(script, **variables):
        shells.append(rig.start("sh", "-c", script, cwd=rig.folder, env={"PATH": path} | variables))
        return shells[-1]

    yield start
    for each in shells:
        with suppress(ProcessLookupError):
            os.killpg(each.popen.pid, signal.SIGKILL)


def test_the_documented_class_marks_a_wrong_scorer_and_then_a_right_one(rig, shell):
    need("mosquitto")
    broker, web_port = Port(rig, free_port()), free_port()
    text = section("your-own-code.md", "A class on one server")
    text = text.replace("listener 1884", "listener 1884 127.0.0.1")
    text = text.replace("0.0.0.0", f"127.0.0.1 --port {web_port}").replace("8080", str(web_port))
    text = text.replace("1884", str(broker.port)).replace("192.168.1.10", "127.0.0.1")
    teacher, student, marks = code_blocks(text, "sh")
    (rig.folder / "examples").symlink_to(ROOT / "examples")
    shell(teacher).says("the scoreboard is serving")

    def mark():
        with urlopen(marks.removeprefix("curl ").strip(), timeout=PATIENCE) as answer:
            [row] = csv.DictReader(answer.read().decode("utf-8-sig").splitlines())
        return row["name"], row["phase"], row["without"]

    right = (ROOT / "examples/scorer.py").read_text()
    (rig.folder / "scorer.py").write_text(right.replace("yours + 1 + 3", "yours + 3"))
    assert "the move scorer is wrong at round 1" in shell(student).ends().err
    until(lambda: mark() == ("ann", "failed", "move"))
    (rig.folder / "scorer.py").write_text(right)
    shell(student).ends()
    until(lambda: mark() == ("ann", "finished", "move"))


def anchors(page):
    """The anchors that GitHub gives to the page's headings."""
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_every_link_and_anchor_resolves():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert broken == []
