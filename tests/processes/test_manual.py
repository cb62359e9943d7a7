"""The payloads in docs/topics.md and the manual's Python code are true."""

import ast
import json
import re
import sys

from oracle import EXAMPLE
from rig import ROOT

from rps_core.protocol.topics import decode

# These differ from one run to the next.
VARYING = {"run", "producer", "seal", "started_at", "sent_at", "finished_at", "elapsed", "seconds"}
VARYING |= {"first_round_at", "rate", "p50_ms", "p99_ms", "duplicates"}
EXAMPLE_TOPICS = {"log/K": "log/0", "status/ROLE": "status/move"}


def code_blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def steady(payload):
    """The payload with every field, but without the values that vary."""
    if not isinstance(payload, dict):
        return payload
    return {key: None if key in VARYING else steady(value) for key, value in payload.items()}


def test_each_documented_payload_is_a_real_one_with_its_required_fields(mosquitto):
    tap = mosquitto.tap()
    play = mosquitto.play(EXAMPLE, "--rate", 0.001, "--qos", 1)
    sections = (ROOT / "docs/topics.md").read_text().split("\n### ")[1:]
    documented = {section.split("`")[1]: section for section in sections}
    tap.sees("state", lambda state: state["phase"] == "playing")
    [control] = code_blocks(documented["control"], "json")
    mosquitto.publish("rps/default/control", control.strip())  # it raises the rate
    result = play.result()
    mosquitto.play(EXAMPLE).result()
    assert tap.sees("previous") == result
    del documented["previous"]  # the manual refers to `result` for it

    published = {topic.split("/")[2] for _, topic, _ in tap.rows()} - {"previous"}
    assert {heading.split("/")[0] for heading in documented} == published
    for heading, section in documented.items():
        channel = EXAMPLE_TOPICS.get(heading, heading)
        [payload] = code_blocks(section, "json")
        assert steady(json.loads(payload)) in map(steady, tap.on(channel)), heading
        message = decode("rps", f"rps/default/{channel}", payload.encode(), False).message
        required = {key for key, field in type(message).model_fields.items() if field.is_required()}
        listed = re.search(r"^Required: (.*?)\.$", section, re.M | re.S)[1]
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
    [script] = code_blocks((ROOT / "docs/topics.md").read_text(), "python")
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
