"""The scoreboard and its keys, on a real pseudo-terminal."""

import fcntl
import os
import pty
import re
import signal
import termios
import textwrap
import threading
from contextlib import suppress

import psutil
import pyte
import pytest
from oracle import EXAMPLE, assert_exact
from rig import RPS, free_port, is_listening, need, until

TOTALS = """\
3 rounds  total  opponent  wins  draws  losses    winner
move         15        15     1      1       1      draw
outcome      12        15     1      1       1  opponent"""


class Terminal:
    def __init__(self, columns=80, lines=24):
        self._size = {"COLUMNS": str(columns), "LINES": str(lines)}
        self.master, self.device = pty.openpty()
        termios.tcsetwinsize(self.device, (lines, columns))
        self._bytes = bytearray()
        self._screen, self._drawing = pyte.Screen(columns, lines), threading.Lock()
        self._emulator = pyte.ByteStream(self._screen)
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
    def screen(self):
        """What a person sees now."""
        with self._drawing:
            return "\n".join(line.rstrip() for line in self._screen.display).rstrip()

    def has(self, words):
        until(lambda: words in self.screen, lambda: f"{words!r} in\n{self.screen}")

    @property
    def shows_cursor(self):
        return not self._screen.cursor.hidden

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self.device)[3] & termios.ECHO)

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
        os.write(self.master, keys.encode())

    def _read(self):
        with suppress(OSError), open(self.master, "rb", buffering=0) as master:
            while data := master.read(65536):
                with self._drawing:
                    self._emulator.feed(data)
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
    until(lambda: terminal.screen.endswith(f"/totals'\n{TOTALS}"), lambda: terminal.screen)
    assert terminal.echoes
    assert terminal.shows_cursor


def test_a_quick_play_leaves_only_the_totals(rig, terminal):
    port = free_port()
    rig.rps("play", rig.guide(EXAMPLE), "--mqtt-port", port, **terminal.options()).ends()
    terminal.has(TOTALS)
    assert terminal.screen == f"rps: started a broker at mqtt://127.0.0.1:{port}\n{TOTALS}"


def test_watch_exit_ends_on_the_totals(mosquitto, terminal):
    mosquitto.play(EXAMPLE).result()
    mosquitto.rps("watch", "--exit", **terminal.options()).ends()
    terminal.has(TOTALS)
    assert terminal.screen == TOTALS


def test_a_dumb_terminal_gets_what_a_pipe_gets(rig, mosquitto, terminal):
    options = terminal.options(env={"TERM": "dumb"})
    play = mosquitto.rps("play", rig.guide(EXAMPLE), "--paused", **options)
    terminal.shows("paused, 0 of 3 rounds scored")
    mosquitto.control("resume")
    play.ends()
    other = Terminal()
    mosquitto.rps("watch", **other.options(env={"TERM": "dumb"}))
    other.has("finished, 3 of 3 rounds scored")
    other.has(TOTALS)
    os.close(other.device)


class Shell:
    """An interactive shell with job control. Unlike bash, dash never repairs the key mode."""

    def __init__(self, rig, terminal, name):
        self._terminal, self._commands = terminal, 0
        options = terminal.options(cwd=rig.folder)
        options["env"] |= {"PS1": "$ ", "HISTFILE": os.devnull}
        flags = ["--norc"] if name == "bash" else []
        self.process = psutil.Process(rig.start(need(name), *flags, "-i", **options).popen.pid)
        self.answers()

    def answers(self):
        """Wait for the prompt, and check that a typed command is shown and carried out."""
        terminal = self._terminal
        until(lambda: os.tcgetpgrp(terminal.master) == self.process.pid, lambda: terminal.screen)
        self._commands += 1
        terminal.type(f"echo $((100 * {self._commands}))\n")
        # The shell may report that a job is done between the answer and the next prompt.
        answer = re.compile(rf"{self._commands}00\n(\[1\].*\n)?\$", re.DOTALL)
        until(lambda: answer.search(terminal.screen), lambda: terminal.screen)

    def job(self):
        """The `rps` process, as soon as there is one."""
        children = lambda: self.process.children(recursive=True)  # noqa: E731
        return until(lambda: next((each for each in children() if each.name() == "rps"), None))

    def has_running_job(self):
        with suppress(psutil.NoSuchProcess):
            return any(each.status() != psutil.STATUS_ZOMBIE for each in self.process.children())
        return False

    def suspend(self):
        self._terminal.type("\x1a")
        until(lambda: self.job().status() == psutil.STATUS_STOPPED)
        self.answers()


@pytest.fixture(params=["bash", "dash"])
def shell(request, rig, terminal):
    shell = Shell(rig, terminal, request.param)
    yield shell
    for job in shell.process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            job.kill()


@pytest.mark.parametrize("parent", ["", "sh -c '\"$@\"; :' -"], ids=["alone", "under a parent"])
def test_ctrl_z_gives_the_terminal_back_and_fg_takes_it_again(rig, terminal, shell, parent):
    terminal.type(f"{parent} {RPS} play {rig.guide(EXAMPLE).name} --paused --mqtt-port 0\n")
    terminal.has("space pause")
    for round_ in (1, 2):
        shell.suspend()
        until(lambda: terminal.shows_cursor)
        assert shell.process.name() == "bash" or terminal.echoes
        terminal.type("clear; fg\n")
        until(lambda: "Stopped" not in terminal.screen and "space pause" in terminal.screen)
        terminal.type("n")
        terminal.has(f"Round {round_} of 3")
    terminal.type(" ")
    terminal.has(TOTALS)
    shell.answers()


@pytest.mark.parametrize("stop", ["Ctrl-Z", "SIGSTOP"])
def test_a_job_sent_to_the_background_draws_nothing_and_finishes(
    rig, mosquitto, terminal, shell, stop
):
    guide = rig.guide(EXAMPLE).name
    terminal.type(f"{RPS} play {guide} --paused --broker {mosquitto.url} > result\n")
    terminal.has("space pause")
    if stop == "Ctrl-Z":
        shell.suspend()
    else:
        shell.job().send_signal(signal.SIGSTOP)
        shell.answers()
    frames = terminal.text.count("space pause")
    terminal.type("bg\n")
    mosquitto.control("step")
    shell.answers()
    mosquitto.control("resume")
    until(lambda: (rig.folder / "result").read_text() == f"{TOTALS}\n")
    until(lambda: not shell.has_running_job())
    shell.answers()
    assert terminal.text.count("space pause") == frames
    assert terminal.shows_cursor


def test_a_job_that_starts_in_the_background_draws_once_it_is_in_front(mosquitto, terminal, shell):
    mosquitto.play(EXAMPLE, "--paused")
    terminal.type(f"{RPS} watch --broker {mosquitto.url} &\n")
    until(lambda: shell.job().net_connections())
    shell.answers()
    assert "default" not in terminal.text
    terminal.type("fg\n")
    terminal.has("space pause")
    terminal.type("n")
    terminal.has("Round 1 of 3")


def test_json_stays_clean_beside_the_board(rig, terminal):
    options = terminal.options()
    del options["stdout"]
    play = rig.rps("play", rig.guide(EXAMPLE), "--json", "--paused", **options)
    terminal.shows("space pause")
    terminal.type(" ")
    assert_exact(play.result(), EXAMPLE)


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
    assert terminal.echoes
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
