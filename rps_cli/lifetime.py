"""Runs a command's coroutine until it ends or a signal stops it."""

import asyncio
import gc
import os
import signal
import sys
from contextlib import closing, suppress

from rps_cli.output import background_output, drain, write_stderr
from rps_core.errors import BadInput
from rps_core.tasks import Work

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
LOOP = asyncio.SelectorEventLoop  # the default everywhere but on Windows, where aiomqtt needs it


def run(work: Work, *, service: bool = False) -> None:
    """Run a command's coroutine in a new event loop, with its output written in the background.

    Ctrl-C and SIGTERM cancel the work, and the process then exits with 128 plus the signal's
    number. For a `service`, a signal is the normal end, so it exits with 0 if all its results were
    written. SIGHUP also ends a service, unless that signal is ignored, as under `nohup`.
    """
    gc.freeze()  # imported objects live until exit, so the collector can skip them
    with closing(work), background_output() as stdout, asyncio.Runner(loop_factory=LOOP) as runner:
        caught = runner.run(_until_signal(work, service))
        if caught is not None:
            code = 0 if service else 128 + caught
            drain(stdout)
            try:
                stdout.check_results_written()
            except BadInput as error:
                write_stderr(str(error))
                if service:
                    code = error.exit_code
            drain(sys.stderr)
            # A thread may be stuck on a dead host or a full pipe, and a plain exit would wait.
            os._exit(code)


async def _until_signal(work: Work, service: bool) -> int | None:
    """Await the work. Return the number of the signal that cancelled it, or None if none did."""
    loop = asyncio.get_running_loop()
    task = asyncio.ensure_future(work)
    caught: list[int] = []

    def stop(number: int, *_: object) -> None:
        # A second Ctrl-C cancels the clean-up too. A second SIGHUP must not, because a terminal
        # that closes sends two.
        if not caught or number in STOP_SIGNALS:
            caught.append(number)
            loop.call_soon_threadsafe(task.cancel)

    for number in STOP_SIGNALS:
        if sys.platform == "win32":
            signal.signal(number, stop)
        else:
            loop.add_signal_handler(number, stop, number)
    if sys.platform != "win32" and service and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        loop.add_signal_handler(signal.SIGHUP, stop, signal.SIGHUP)
    with suppress(asyncio.CancelledError):
        await task
    return caught[0] if task.cancelled() and caught else None
