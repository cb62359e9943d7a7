"""The payloads in docs/topics.md and the manual's Python code are true."""

import ast
import json
import re
import sys

from oracle import EXAMPLE
from rig import ROOT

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
