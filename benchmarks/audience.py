"""What the web scoreboard and its viewers cost a tournament at full speed."""

import socket
from contextlib import ExitStack

from rig import TUNED, consumers, free_port, guide, mosquitto, peak_mib, rps, started, timed

ROUNDS = 100_000
STALLED = 100


def stalled_viewer(port: int) -> socket.socket:
    viewer = socket.socket()
    viewer.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    viewer.connect(("127.0.0.1", port))
    viewer.sendall(b"GET /events HTTP/1.1\r\nHost: localhost\r\n\r\n")
    return viewer


def play(label: str, viewers: int | None) -> dict[str, float]:
    """With `viewers` None, there is no web server."""
    path, web = guide(ROUNDS), None
    with mosquitto(TUNED) as port, consumers(port), ExitStack() as stack:
        if viewers is not None:
            page = free_port()
            web = stack.enter_context(started(rps(port, "web", "--port", page), ready="serving"))
            for _ in range(viewers):
                stack.enter_context(stalled_viewer(page))
        figures = {f"{label}, rounds/s": ROUNDS / timed(rps(port, "produce", path, "--json"), path)}
        if web:
            figures[f"{label}, server's peak MiB"] = peak_mib(web.pid)
    return figures


def measure() -> dict[str, float]:
    return (
        play("no server", None)
        | play("no viewers", 0)
        | play(f"{STALLED} stalled viewers", STALLED)
    )
