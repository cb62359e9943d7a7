"""The scoreboard and its keys, on a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import termios
import textwrap
import threading
from contextlib import suppress

import pytest
from oracle import EXAMPLE, assert_exact
from rig import free_port, is_listening, until


class Terminal:
    def __init__(self, columns=80, lines=24):
        self._size = {"COLUMNS": str(columns), "LINES": str(lines)}
        self._master, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (lines, columns))
        self._bytes = bytearray()
        threading.Thread(target=self._read, daemon=True).start()

    def options(self, **more):
        """For a process that has this as its controlling terminal."""
        return {
            **dict.fromkeys(["stdin", "stdout", "stderr"], self.device),
            "preexec_fn": lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
            "env": {"TERM": "xterm-256color"} | self._size,
        } | more

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", self._bytes.decode(errors="replace"))

    def shows(self, words):
        until(lambda: words in self.text, lambda: f"{words!r} in {self.text[-2000:]}")

    @property
    def frame(self):
        """The lines of the last whole drawing."""
        drawing = self._bytes.decode(errors="replace").split("\x1b[2K")[-1]
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]", "", drawing).splitlines()

    def draws(self, text):
        """Wait until the whole drawing is this text."""

        def drawn():
            return "\n".join(line.rstrip() for line in self.frame)

        expected = textwrap.dedent(text).strip()
        until(lambda: drawn() == expected, lambda: f"\n{expected}\nin place of\n{drawn()}")

    def type(self, keys):
        os.write(self._master, keys.encode())

    def _read(self):
        with suppress(OSError), open(self._master, "rb", buffering=0) as master:
            while data := master.read(65536):
                self._bytes += data


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    os.close(terminal.device)
    assert "Traceback" not in terminal.text


def test_play_shows_the_board_and_takes_keys_while_the_guide_comes_from_stdin(rig, terminal):
    with rig.guide(EXAMPLE).open() as guide:
        play = rig.rps("play", "-", "--paused", **terminal.options(stdin=guide))
    terminal.shows("space pause")
    terminal.type("n")
    terminal.shows("You 8 : 1 Opponent")
    terminal.shows("You 4 : 4 Opponent")
    assert re.search(r"paper +v rock +win +\+8 .* rock +v rock +draw +\+4", terminal.text)
    terminal.type(" ")
    play.ends()
    terminal.shows("THE OPPONENT WINS")
    terminal.shows("p99 latency")
    assert not any("space pause" in line for line in terminal.frame)
    assert termios.tcgetattr(terminal.device)[3] & termios.ECHO


def test_json_stays_clean_beside_the_board(rig, terminal):
    options = terminal.options()
    del options["stdout"]
    assert_exact(rig.rps("play", rig.guide(EXAMPLE), "--json", **options).result(), EXAMPLE)
    terminal.shows("A DRAW")


def test_watch_steers_the_producer_which_shows_a_progress_bar(rig, mosquitto, terminal):
    other = Terminal()
    roles = mosquitto.consumers()
    watch = mosquitto.rps("watch", **terminal.options())
    terminal.shows("Waiting for a tournament named 'default'")
    producer = mosquitto.rps(
        "produce", rig.guide(EXAMPLE), "--paused", "--rate", 0.05, **other.options()
    )
    terminal.shows("1:00 left")
    terminal.type("g2\n")
    other.shows("2 of 3")
    roles["move"].kill()
    terminal.shows("Waiting for the move scorer")
    terminal.type("s")
    producer.ends(4)
    terminal.shows("stopped by a control")
    terminal.type("q")
    watch.ends(0)
    assert termios.tcgetattr(terminal.device)[3] & termios.ECHO
    os.close(other.device)


def test_a_small_window_shows_the_totals_the_prompt_and_a_dead_producer(mosquitto):
    small, name = Terminal(40, 15), "a-long-name-" * 5
    mosquitto.consumers()
    producer = mosquitto.produce(EXAMPLE, "--name", name, "--paused", "--skip-to", 2)
    mosquitto.rps("watch", "--name", name, **small.options())
    small.shows("outcome 5 : 12")
    small.type("g1\n")
    small.shows("Not done: cannot skip back from round 2")
    producer.kill()
    small.type("n")  # it is sent, because the last state says that the run is playing
    small.shows("Not confirmed: ")
    small.type("g77")
    frame = until(
        lambda: "interrupted" in "".join(lines := small.frame) and "77" in lines[-1] and lines
    )
    assert len(frame) <= 15
    assert max(map(len, frame)) <= 40
    assert "No word from the producer" in "".join(frame)
    assert "left" not in "".join(frame)
    os.close(small.device)


def test_the_web_scoreboard_of_play_stays_up_after_a_stop(rig, terminal):
    port = free_port()
    play = rig.rps(
        "play", rig.guide(EXAMPLE), "--paused", "--web", "--port", port, **terminal.options()
    )
    terminal.shows("space pause")
    terminal.type("s")
    terminal.shows("stays up until you press Ctrl-C")
    assert is_listening(port)
    terminal.type("\x03")
    play.ends(4)


# Each board after one round of two, and at the end.
DEFAULT_BOARDS = (
    """
    default   paused
    Round 1 of 2, 1 round/s, 0:01 left
    ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━╺━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━
    ╭───────── Column 2 as a move ─────────╮╭─────── Column 2 as an outcome ───────╮
    │          You 8 : 1 Opponent          ││          You 4 : 4 Opponent          │
    │            You lead by 7             ││                level                 │
    │        1 won, 0 drawn, 0 lost        ││        0 won, 1 drawn, 0 lost        │
    │                                      ││                                      │
    │ 1     paper   v rock        win  +8  ││ 1      rock   v rock        draw +4  │
    │                                      ││                                      │
    │                                      ││                                      │
    │                                      ││                                      │
    │                                      ││                                      │
    ╰──────────────────────────────────────╯╰──────────────────────────────────────╯
    space pause  n step  +/- rate  m max  f skip 10%  g go to  s stop  q quit
    """,
    """
    default   finished
    Round 2 of 2
    ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━
    ╭───────── Column 2 as a move ─────────╮╭─────── Column 2 as an outcome ───────╮
    │         You 15 : 4 Opponent          ││         You 6 : 13 Opponent          │
    │               YOU WIN                ││          THE OPPONENT WINS           │
    │        2 won, 0 drawn, 0 lost        ││        0 won, 1 drawn, 1 lost        │
    │                                      ││                                      │
    │ 2      rock   v scissors    win  +7  ││ 2     paper   v scissors    loss +2  │
    │ 1     paper   v rock        win  +8  ││ 1      rock   v rock        draw +4  │
    │                                      ││                                      │
    │                                      ││                                      │
    │                                      ││                                      │
    ╰──────────────────────────────────────╯╰──────────────────────────────────────╯
    """,
)
NAMED_BOARDS = (
    """
    ann   paused
    Round 1 of 2, 1 round/s, 0:01 left
    ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━╺━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━
    ╭───────── Column 2 as a move ─────────╮╭─────── Column 2 as an outcome ───────╮
    │          ann 8 : 1 Opponent          ││          ann 4 : 4 Opponent          │
    │            ann leads by 7            ││                level                 │
    │        1 won, 0 drawn, 0 lost        ││        0 won, 1 drawn, 0 lost        │
    │                                      ││                                      │
    │ 1     paper   v rock        win  +8  ││ 1      rock   v rock        draw +4  │
    │                                      ││                                      │
    │                                      ││                                      │
    │                                      ││                                      │
    │                                      ││                                      │
    ╰──────────────────────────────────────╯╰──────────────────────────────────────╯
    space pause  n step  +/- rate  m max  f skip 10%  g go to  s stop  q quit
    """,
    """
    ann   finished
    Round 2 of 2
    ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━
    ╭───────── Column 2 as a move ─────────╮╭─────── Column 2 as an outcome ───────╮
    │         ann 15 : 4 Opponent          ││         ann 6 : 13 Opponent          │
    │               ANN WINS               ││          THE OPPONENT WINS           │
    │        2 won, 0 drawn, 0 lost        ││        0 won, 1 drawn, 1 lost        │
    │                                      ││                                      │
    │ 2      rock   v scissors    win  +7  ││ 2     paper   v scissors    loss +2  │
    │ 1     paper   v rock        win  +8  ││ 1      rock   v rock        draw +4  │
    │                                      ││                                      │
    │                                      ││                                      │
    │                                      ││                                      │
    ╰──────────────────────────────────────╯╰──────────────────────────────────────╯
    """,
)


@pytest.mark.parametrize(
    ("name", "boards"), [("default", DEFAULT_BOARDS), ("ann", NAMED_BOARDS)], ids=["default", "ann"]
)
def test_the_whole_text_of_the_board(rig, mosquitto, terminal, name, boards):
    mosquitto.consumers()
    mosquitto.rps("watch", "--name", name, **terminal.options())
    terminal.draws(f"Waiting for a tournament named '{name}'")
    mosquitto.produce(["A Y", "C X"], "--name", name, "--paused", "--rate", 1, "--skip-to", 1)
    terminal.draws(boards[0])
    terminal.type(" ")
    terminal.draws(boards[1])


@pytest.mark.parametrize(("name", "trails"), [("default", "You trail"), ("ann", "ann trails")])
def test_the_whole_text_of_the_small_board_and_the_bar(rig, mosquitto, terminal, name, trails):
    small = Terminal(45, 15)
    mosquitto.consumers()
    pace = "--paused", "--rate", 1, "--skip-to", 2
    mosquitto.rps("produce", rig.guide(EXAMPLE), "--name", name, *pace, **terminal.options())
    mosquitto.rps("watch", "--name", name, **small.options())
    terminal.draws("paused  ━━━━━━━━━━━━━━━━━━━━━━━━━━╸━━━━━━━━━━━━━  2 of 3")
    small.draws(f"""
        {name}   paused
        Round 2 of 3, 1 round/s, 0:01 left
        ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━╺━━━━━━━━━━━━━━
        move    9 : 9
                level
        outcome 5 : 12
                {trails} by 7
        space pause  n step  +/- rate  m max  f skip
        10%  g go to  s stop  q quit
    """)
    small.type(" ")
    small.draws(f"""
        {name}   finished
        Round 3 of 3
        ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━
        move    15 : 15
                A DRAW
        outcome 12 : 15
                THE OPPONENT WINS
    """)
    os.close(small.device)
