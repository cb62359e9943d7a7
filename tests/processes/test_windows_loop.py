"""The Python API on an event loop that, like Windows' default, cannot watch a socket for others."""

import asyncio
import socket
import struct
import threading

import psutil
import pytest
from oracle import assert_exact, brief, random_lines, true_rows
from rig import PATIENCE, Mosquitto, free_port

from rps_core.mqtt.client import Client
from rps_core.mqtt.diagnosis import HungUp
from rps_live import Broker, Control, Result, Subscriber, local_broker, play, rounds

LINES = random_lines(1200, 1)


class LoopLikeWindows(asyncio.SelectorEventLoop):
    """Has the proactor loop's gaps. It has no default thread pool either."""

    def _missing(self, *_):
        raise NotImplementedError

    add_reader = add_writer = add_signal_handler = _missing

    def run_in_executor(self, executor, *call):
        assert executor is not None
        return super().run_in_executor(executor, *call)

    def _make_socket_transport(self, sock, *more, **options):
        """The proactor shuts a socket down before closing it, which fails after a reset."""
        transport = super()._make_socket_transport(sock, *more, **options)
        close = transport._call_connection_lost
        transport._call_connection_lost = lambda why: (sock.shutdown(socket.SHUT_RDWR), close(why))
        return transport


@pytest.fixture
def run(capfd, caplog):
    """Runs a coroutine on that loop, and checks that it says nothing and leaves nothing behind."""

    async def checked(work):
        threads, before = set(threading.enumerate()), leftovers()
        async with asyncio.timeout(PATIENCE):
            await work
        assert leftovers() - before == set()
        for thread in set(threading.enumerate()) - threads:
            thread.join(PATIENCE)
            assert not thread.is_alive()

    def leftovers():
        return {*asyncio.all_tasks(), *psutil.Process().net_connections("tcp")}

    with asyncio.Runner(loop_factory=LoopLikeWindows) as runner:
        yield lambda work: runner.run(checked(work))
    assert capfd.readouterr() == ("", "")
    assert caplog.get_records("call") == []


async def play_steer_and_read(url):
    async with Subscriber(url, "cup") as tournament:
        playing = asyncio.create_task(play(LINES, url, name="cup", paused=True))
        async for update in tournament:
            if getattr(update, "phase", None) == "paused":
                tournament.send(Control(action="resume"))
            if isinstance(update, Result):
                break
    assert update == await playing
    assert_exact(update.model_dump(), LINES)
    assert [brief(row._asdict()) async for row in rounds(url, "cup")] == true_rows(LINES)


def test_on_the_embedded_broker(run):
    async def main():
        assert_exact((await play(LINES)).model_dump(), LINES)
        async with local_broker() as url:
            await play_steer_and_read(url)

    run(main())


def test_over_a_websocket_to_a_host_name(rig, run):
    port = free_port()
    listener = f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"
    Mosquitto(rig, f"allow_anonymous true\n{listener}")
    run(play_steer_and_read(f"ws://localhost:{port}"))


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def test_a_broker_that_resets_the_connection_causes_no_traceback(run):
    async def main():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.setblocking(False)
            [node] = Broker(f"mqtt://127.0.0.1:{listener.getsockname()[1]}").nodes
            attempt = asyncio.create_task(Client(node, "", None, print).__aenter__())
            connection, _ = await asyncio.get_running_loop().sock_accept(listener)
            await asyncio.get_running_loop().sock_recv(connection, 1)
            reset(connection)
            with pytest.raises(HungUp):
                await attempt

    run(main())


def test_a_client_that_resets_the_connection_causes_no_traceback(run):
    async def main():
        async with local_broker() as url:
            [node] = Broker(url).nodes
            connection = socket.create_connection((node.host, node.port))
            async with Client(node, "later", None, print):  # so the first has been accepted
                reset(connection)

    run(main())
