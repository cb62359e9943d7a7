"""The command's event loop, on a reset socket, on batched writes and on errors in callbacks."""

import asyncio
import select
import socket
import struct
import sys

import pytest
from rig import PATIENCE

from rps_cli.loop import BATCH, EventLoop


def test_a_reader_hears_of_a_reset_that_follows_unread_data():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ours = socket.create_connection(server.getsockname())
        with server.accept()[0] as theirs:
            theirs.sendall(b"x" * 3 * BATCH)
            theirs.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    poller = select.poll()
    poller.register(ours, select.POLLERR)
    assert poller.poll(PATIENCE * 1000)

    async def read_until_reset():
        loop, reset = asyncio.get_running_loop(), asyncio.Event()

        def read_one():
            try:
                ours.recv(1)
            except ConnectionResetError:
                loop.remove_reader(ours.fileno())
                ours.close()
                reset.set()

        loop.add_reader(ours.fileno(), read_one)
        return await asyncio.wait_for(reset.wait(), PATIENCE)

    with asyncio.Runner(loop_factory=EventLoop) as runner:
        assert runner.run(read_until_reset())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux corks")
@pytest.mark.parametrize("closes", [False, True])
def test_a_writers_packets_are_corked_and_then_all_sent(closes, caplog):
    with socket.create_server(("127.0.0.1", 0)) as server:
        ours, theirs = socket.create_connection(server.getsockname()), server.accept()[0]

    def is_corked():
        return bool(ours.getsockopt(socket.IPPROTO_TCP, socket.TCP_CORK))

    async def write_twice():
        loop = asyncio.get_running_loop()
        was_corked = loop.create_future()

        def write():
            loop.remove_writer(ours.fileno())
            was_corked.set_result(is_corked())
            ours.send(b"one")
            ours.send(b"two")
            if closes:
                ours.close()

        loop.add_writer(ours.fileno(), write)
        return await was_corked

    with ours, theirs, asyncio.Runner(loop_factory=EventLoop) as runner:
        assert runner.run(write_twice())
        assert closes or not is_corked()
        assert theirs.recv(6, socket.MSG_WAITALL) == b"onetwo"
    assert caplog.records == []


def test_only_a_cancellation_in_a_callback_goes_unlogged(caplog):
    def fail(error):
        raise error

    async def schedule():
        for error in (asyncio.CancelledError(), ValueError("our own bug")):
            asyncio.get_running_loop().call_soon(fail, error)
        await asyncio.sleep(0)

    with asyncio.Runner(loop_factory=EventLoop) as runner:
        runner.run(schedule())
    assert [record.exc_info[0] for record in caplog.records] == [ValueError]
