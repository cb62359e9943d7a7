"""Keeps a drawing on the terminal and reads its keys, while this is the shell's foreground job.

Using the terminal means three things: drawing on it, hiding its cursor, and reading single keys.
They begin together and are undone together. Ctrl-Z undoes them before the process stops, and a
background job leaves the terminal alone. A shell sends no signal when it brings a running job to
the foreground, so every frame checks for that.
"""

import asyncio
import os
import signal
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Any, TextIO

from rich.console import Console, RenderableType
from rich.live import Live

from rps_cli.output import caught_up, drain
from rps_core.tasks import side_tasks

FRAME_SECONDS = 0.1
ESCAPE = "\x1b"


class Screen:
    """A terminal on which one drawing is kept up to date."""

    def __init__(self, stream: TextIO) -> None:
        self.console = Console(file=stream)
        self.has_keys = False  # whether it has been able to read the keyboard
        self._stream = stream
        # This is SIGTSTP or SIGCONT, if one has arrived since we last began to use the terminal.
        self._interruption: int | None = None

    @asynccontextmanager
    async def showing(
        self, draw: Callable[[], RenderableType], on_key: Callable[[str], None] | None = None
    ) -> AsyncIterator[None]:
        """Show what `draw` returns during the block, frame by frame, and erase it at the end.

        Each key that is pressed meanwhile is passed to `on_key`.
        """

        async def show() -> None:
            while True:
                if not self._is_in_background():
                    with self._job_control(), self._keyboard(on_key), self._live(draw) as live:
                        while not (self._interruption or self._is_in_background()):
                            live.refresh()
                            await caught_up(self._stream)
                            await asyncio.sleep(FRAME_SECONDS)
                await asyncio.sleep(FRAME_SECONDS)

        async with side_tasks() as start:
            start(show())
            yield

    def _is_in_background(self) -> bool:
        with suppress(OSError):  # the terminal is closed, or belongs to another session
            return sys.platform != "win32" and os.tcgetpgrp(self._stream.fileno()) != os.getpgrp()
        return False

    @contextmanager
    def _job_control(self) -> Iterator[None]:
        """Record Ctrl-Z during the block, and stop the process only when the block has ended.

        By then the drawing is erased and the terminal's mode is restored.
        """
        if sys.platform == "win32":
            yield
            return

        def record_signal(number: int, _: object) -> None:
            self._interruption = number

        # If a parent such as `make` stops first, the shell takes the terminal without waiting for
        # us. SIGTTIN and SIGTTOU would then stop this process before it has restored the terminal.
        handlers: dict[int, Any] = dict.fromkeys([signal.SIGTTIN, signal.SIGTTOU], signal.SIG_IGN)
        handlers |= {signal.SIGTSTP: record_signal, signal.SIGCONT: record_signal}
        self._interruption = None
        usual = {number: signal.signal(number, handler) for number, handler in handlers.items()}
        try:
            yield
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
            if self._interruption == signal.SIGTSTP:
                signal.raise_signal(signal.SIGTSTP)

    @contextmanager
    def _live(self, draw: Callable[[], RenderableType]) -> Iterator[Live]:
        """Yield Rich's live display. At the end, erase it unless the shell has had the terminal."""
        with Live(
            console=self.console,
            get_renderable=draw,
            auto_refresh=False,  # Rich's own thread would read the view while the loop changes it
            transient=True,
            redirect_stdout=False,
            redirect_stderr=sys.stderr.isatty(),
        ) as live:
            try:
                yield live
            finally:
                # If the shell has written below the drawing, erasing would remove the shell's text.
                was_stopped = sys.platform != "win32" and self._interruption == signal.SIGCONT
                self.console.quiet = was_stopped or self._is_in_background()
                live.stop()
                self.console.quiet = False
                self.console.show_cursor()
                # This output must be out before the process stops, or writes to its other stream.
                drain(self._stream)

    @contextmanager
    def _keyboard(self, on_key: Callable[[str], None] | None) -> Iterator[None]:
        """Pass each key press to `on_key` during the block, if the keyboard can be read.

        It opens the terminal itself instead of reading stdin, which may be carrying the guide.
        """
        with ExitStack() as undo:
            if on_key and sys.platform != "win32":
                import termios
                import tty

                def read() -> None:
                    keys = b""
                    with suppress(OSError):
                        keys = os.read(terminal, 1024)
                    if not keys:  # the terminal was closed, or the shell has taken it
                        loop.remove_reader(terminal)
                    # An arrow key sends Esc and then letters, which must not count as key presses.
                    is_escape = keys.startswith(ESCAPE.encode())
                    pressed = ESCAPE if is_escape else keys.decode(errors="ignore")
                    for key in pressed:
                        on_key(key)

                def restore() -> None:
                    with suppress(termios.error):  # by now, the terminal may be closed
                        # A shell that has taken the terminal may have set a mode of its own.
                        if not self._is_in_background() or termios.tcgetattr(terminal) == our_mode:
                            termios.tcsetattr(terminal, termios.TCSAFLUSH, usual_mode)

                loop = asyncio.get_running_loop()
                with suppress(OSError, termios.error):
                    terminal = os.open(os.ttyname(self._stream.fileno()), os.O_RDONLY | os.O_NOCTTY)
                    undo.callback(os.close, terminal)
                    os.tcgetpgrp(terminal)  # this fails if the terminal belongs to another session
                    usual_mode = termios.tcgetattr(terminal)
                    tty.setcbreak(terminal)
                    our_mode = termios.tcgetattr(terminal)
                    undo.callback(restore)
                    loop.add_reader(terminal, read)
                    undo.callback(loop.remove_reader, terminal)
                    self.has_keys = True
            yield
