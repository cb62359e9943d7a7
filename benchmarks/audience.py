"""What the web scoreboard and its viewers cost a tournament at full speed."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from rig import TUNED, consumers, free_port, guide, mosquitto, peak_mib, rps, started, timed, view

ROUNDS = 50_000
SCOREBOARDS = 10


@contextmanager
def open_scoreboard(port: int) -> Iterator[None]:
    """Poll as often as a browser does, but draw nothing."""
    closed = threading.Event()

    def follow() -> None:
        while not closed.wait(0.1):
            view(port)

    thread = threading.Thread(target=follow)
    thread.start()
    yield
    closed.set()
    thread.join()


def play(label: str, viewers: int | None) -> dict[str, float]:
    """With `viewers` None, there is no web server."""
    path, web = guide(ROUNDS), None
    with mosquitto(TUNED) as port, consumers(port), ExitStack() as stack:
        if viewers is not None:
            web_port = free_port()
            web = stack.enter_context(
                started(rps(port, "web", "--port", web_port), ready="serving")
            )
            for _ in range(viewers):
                stack.enter_context(open_scoreboard(web_port))
        figures = {f"{label}, rounds/s": ROUNDS / timed(rps(port, "produce", path, "--json"), path)}
        if web:
            figures[f"{label}, server's peak MiB"] = peak_mib(web.pid)
    return figures


def measure() -> dict[str, float]:
    return (
        play("no server", None)
        | play("no viewers", 0)
        | play(f"{SCOREBOARDS} open scoreboards", SCOREBOARDS)
    )
