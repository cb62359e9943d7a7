"""Records what this version leaves in a data folder and on a broker, as fixtures for later ones.

Each holds the guide `A Y`, `B X`, `C Z`. The folder has it finished, played again and stopped, and
paused after two rounds. The broker has it finished, and killed after two rounds.
"""

import json
import signal
import sqlite3
import sys
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

STORED = Path(__file__).parent
sys.path.insert(0, str(STORED.with_name("rigs")))

from oracle import EXAMPLE  # noqa: E402
from rig import Mosquitto, Rig  # noqa: E402
from web_client import Web  # noqa: E402


def record_folder(rig, target):
    web = Web(rig, "--data", rig.folder / "data", "--mqtt-port", 0, command="serve")
    for name in ("finished", "stopped"):
        web.submit(name, EXAMPLE)
        web.result(name)
    web.play("/again/stopped?paused=true&rate=5")
    web.steer("stopped", "stop")
    web.submit("paused", EXAMPLE, "paused=true&rate=5")
    web.steer("paused", "skip-to", 2)
    web.entry("paused", lambda entry: entry["state"]["scored"] == 2)
    web.process.signal(signal.SIGTERM).ends()
    target.mkdir()
    for file in (rig.folder / "data").glob("*.sqlite3"):
        with closing(sqlite3.connect(file)) as database:
            (number,) = database.execute("PRAGMA user_version").fetchone()
            lines = [f"PRAGMA user_version = {number};", *database.iterdump(), ""]
        (target / f"{file.stem}.sql").write_text("\n".join(lines))


def record_broker(rig, target):
    broker = Mosquitto(rig)
    broker.consumers()
    for _ in range(2):  # the second run leaves a `previous`
        broker.produce(EXAMPLE, "--name", "finished").result()
    tap = broker.tap()
    killed = broker.produce(EXAMPLE, "--name", "killed", "--paused", "--skip-to", 2)
    tap.sees("state", lambda state: state["scored"] == 2, "killed")
    tap.sees("totals", lambda totals: totals["round"] == 2, "killed")
    killed.kill()
    tap.sees("status/producer", lambda status: status["status"] == "offline", "killed")
    lines = [
        f'  "{topic}": {json.dumps(each)}' for topic, each in sorted(broker.retained().items())
    ]
    with target.open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig:
        record_folder(rig, STORED / version("rps-live"))
        record_broker(rig, STORED / f"{version('rps-live')}.json")
