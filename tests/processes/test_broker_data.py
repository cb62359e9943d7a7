"""The embedded broker's retained messages outlive it."""

import resource
import signal
import sqlite3
from contextlib import closing

import psutil
import pytest
from rig import Port, free_port, until

ONLINE, OFFLINE = ({"role": "move", "status": status} for status in ("online", "offline"))


class Broker(Port):
    def __init__(self, rig):
        super().__init__(rig, free_port())
        self.folder = rig.folder / "data"
        self.file = self.folder / "broker.sqlite3"
        self.start()

    def start(self):
        self.process = self.rig.rps("broker", "--port", self.port, "--data", self.folder)
        self.process.says("the broker is at")

    def await_save(self, text):
        """Wait until the text is in the file, in a transaction that has been committed."""
        journal = self.file.with_name(f"{self.file.name}-journal")
        # The broker holds the file's lock. SQLite commits by zeroing the journal's header.
        until(lambda: text.encode() in self.file.read_bytes() and not any(journal.read_bytes()[:8]))


@pytest.fixture
def broker(rig):
    return Broker(rig)


def test_changes_survive_sigterm_and_a_kill(rig, broker):
    for topic in ("rps/kept", "rps/replaced", "rps/deleted"):
        broker.publish(topic, '"first"', "-r")
    broker.publish("rps/not-retained", '"first"')
    broker.publish("rps/a/status/move", '{"role":"move","status":"online"}', "-r")
    assert broker.retained()["rps/a/status/move"] == ONLINE
    broker.publish("rps/last-moment", '"first"', "-r")
    broker.process.signal(signal.SIGTERM).ends()

    broker.start()
    second = rig.rps("broker", "--port", free_port(), "--data", broker.folder)
    broker.file.touch()
    broker.publish("rps/deleted", "", "-r")
    broker.publish("rps/replaced", '"second"', "-r")
    broker.await_save('"second"')
    assert "broker.sqlite3 is in use" in second.ends(2).err
    broker.process.kill()

    broker.start()
    assert broker.retained() == {
        "rps/kept": "first",
        "rps/replaced": "second",
        "rps/last-moment": "first",
        "rps/a/status/move": OFFLINE,
    }


def test_a_full_disk_gives_one_line_and_loses_nothing_older(broker):
    def limit_files_to(size):
        process = psutil.Process(broker.process.popen.pid)
        process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def saved():
        with closing(sqlite3.connect(broker.file)) as database:
            return dict(database.execute("SELECT topic, payload FROM retained"))

    large = f'"{"x" * 100_000}"'
    broker.publish("rps/old", '"old"', "-r")
    broker.await_save('"old"')
    limit_files_to(50_000)
    broker.publish("rps/large", large, "-r")
    broker.process.says("cannot save")
    assert broker.retained().keys() == {"rps/old", "rps/large"}
    assert broker.process.signal(signal.SIGTERM).ends(2).err.count("cannot save") == 1
    assert "the latest results were not saved: cannot write to broker.sqlite3" in broker.process.err
    assert saved() == {"rps/old": b'"old"'}

    broker.start()
    limit_files_to(50_000)
    broker.publish("rps/large", large, "-r")
    broker.process.says("cannot save")
    limit_files_to(resource.RLIM_INFINITY)
    broker.process.signal(signal.SIGTERM).ends()
    assert saved() == {"rps/old": b'"old"', "rps/large": large.encode()}
