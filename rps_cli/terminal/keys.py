"""Turns key presses on the terminal into controls."""

from rps_core.protocol.messages import Control, Rate, State

HINT = "space pause  n step  +/- rate  m max  f skip 10%  g go to  s stop  q quit"
RATES: list[float] = [0.5, 1, 2, 5, 10, 25, 50, 100, 250, 500, 1000]  # the steps of + and -
MAX_DIGITS = 12  # of a typed round; any number this long is still a valid position
BACKSPACE_KEYS = "\x7f\b"
ENTER_KEYS = "\r\n"


class Keys:
    """Maps each key to its control. After `g`, it collects the digits of a round to skip to."""

    def __init__(self) -> None:
        self._typed: str | None = None  # the round number so far, after `g`

    def hint(self, live: bool) -> str:
        """Return the prompt for a round while one is typed, or else the keys if a run is live."""
        if self._typed is not None:
            return f"Skip to round (Enter goes, Esc cancels): {self._typed}"
        return HINT if live else ""

    def press(self, key: str, state: State) -> Control | None:
        """Return the control that this key asks for in this state, or None if it asks for none."""
        if self._typed is not None:
            return self._edit_round(key, self._typed)
        match key:
            case " " | "p":
                return Control(action="resume" if state.phase == "paused" else "pause")
            case "n":
                return Control(action="step")
            case "+" | "=":
                return Control(action="rate", value=_faster(state.rate))
            case "-":
                return Control(action="rate", value=_slower(state.rate))
            case "m":
                return Control(action="rate", value="max")
            case "f":
                start = max(state.sent, state.skip_to)
                return Control(action="skip-to", value=start + max(1, state.rounds // 10))
            case "g":
                self._typed = ""
            case "s":
                return Control(action="stop")
        return None

    def _edit_round(self, key: str, typed: str) -> Control | None:
        """Apply a key to the round that is being typed, and return a control if Enter confirms it.

        Any key but a digit or Backspace closes the prompt.
        """
        if key in "0123456789":
            self._typed = (typed + key)[:MAX_DIGITS]
        elif key in BACKSPACE_KEYS:
            self._typed = typed[:-1]
        else:
            self._typed = None
            target = int(typed) if typed else 0
            if key in ENTER_KEYS and target > 0:
                return Control(action="skip-to", value=target)
        return None


def _faster(rate: Rate) -> Rate:
    """Return the next higher of `RATES`, or "max" if there is none."""
    return "max" if rate == "max" else next((each for each in RATES if each > rate), "max")


def _slower(rate: Rate) -> Rate:
    """Return the next lower of `RATES`, or the same rate if there is none."""
    return max((each for each in RATES if rate == "max" or each < rate), default=rate)
