"""What is released: the installed package, the generated document, and stored messages."""

import json
import shutil
import site
import sys

import pytest
from oracle import EXAMPLE, assert_exact, true_rows
from rig import ROOT

from rps_web.server import STATIC


def test_the_asyncapi_document_is_current(rig):
    generated = rig.start(sys.executable, ROOT / "docs/make_asyncapi.py").result()
    assert generated == json.loads((ROOT / "docs/asyncapi.json").read_text()), "run `make asyncapi`"


def test_a_wheel_holds_everything_and_plays_outside_the_checkout(rig):
    rig.start(
        sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", rig.folder, cwd=ROOT
    ).ends()
    installed = rig.folder / "installed"
    shutil.unpack_archive(next(rig.folder.glob("*.whl")), installed, "zip")
    # -S skips the .pth file through which the checkout is installed.
    path = {"PYTHONPATH": ":".join([str(installed), *site.getsitepackages()])}
    main = [sys.executable, "-S", "-c", "from rps_cli.main import main; main()"]
    play = rig.start(
        *main, "play", rig.guide(EXAMPLE), "--json", "--web", "--port", 0, env=path, cwd=rig.folder
    )
    assert_exact(play.result(), EXAMPLE)
    assert all(each.name.startswith("rps_") for each in installed.iterdir())
    assert {each.name for each in (installed / "rps_web/static").iterdir()} == {
        each.name for each in STATIC.iterdir()
    }


@pytest.mark.parametrize(
    "snapshot",
    sorted((ROOT / "tests/stored").glob("*.json")),
    ids=lambda path: path.stem,
)
def test_what_each_release_left_on_a_broker_still_opens(rig, mosquitto, snapshot):
    """A snapshot holds the example twice: finished, and killed after its second round."""
    stored = json.loads(snapshot.read_text())
    for topic, message in stored.items():
        mosquitto.publish(topic, json.dumps(message), "-r")
    watch = mosquitto.rps("watch", "--name", "finished", "--json", "--exit")
    standings = mosquitto.rps("standings", "--name", "finished", "--json")
    rounds = mosquitto.rps("rounds", "--name", "finished")
    assert_exact(json.loads(watch.ends().out.splitlines()[-1]), EXAMPLE)
    assert_exact(standings.result()["result"], EXAMPLE)
    if "rps/finished/log/0" in stored:
        assert rounds.rows() == true_rows(EXAMPLE)
    else:
        assert rounds.rows(4) == []
        assert "has no log" in rounds.err
    tap = mosquitto.tap()
    result = mosquitto.rps("play", rig.guide(EXAMPLE), "--name", "killed", "--json")
    tap.sees(
        "state", lambda state: state["producer"] != stored["rps/killed/state"]["producer"], "killed"
    )
    mosquitto.control("resume", "--name", "killed")
    assert_exact(result.result(), EXAMPLE)
    assert result.result()["run"] == stored["rps/killed/state"]["run"]
    assert [each["round"] for each in tap.on("rounds", "killed")] == [3]
    assert mosquitto.rps("rounds", "--name", "killed").rows() == true_rows(EXAMPLE)
