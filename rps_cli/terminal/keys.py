"""Turns key presses on the terminal into controls."""

from rps_core.protocol.messages import Control, Rate, State

HINT = "space pause  n step  +/- rate  m max  f skip 10%  g go to  s stop  q quit"
RATES: list[float] = [0.5, 1, 2, 5, 10, 25, 50, 100, 250, 500, 1000]


class Keys:
    def __init__(self) -> None:
        self._typed: str | None = None  # the round number so far, after `g`

    def hint(self, live: bool) -> str:
        if self._typed is not None:
            return f"Skip to round (Enter goes, Esc cancels): {self._typed}"
        return HINT if live else ""

    def press(self, key: str, state: State) -> Control | None:
        if self._typed is not None:
            return self._type(key, self._typed)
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

    def _type(self, key: str, typed: str) -> Control | None:
        if key in "0123456789":
            self._typed = (typed + key)[:12]
        elif key in "\x7f\b":
            self._typed = typed[:-1]
        else:
            self._typed = None
            if key in "\r\n" and int(typed or 0):
                return Control(action="skip-to", value=int(typed))
        return None


def _faster(rate: Rate) -> Rate:
    return "max" if rate == "max" else next((each for each in RATES if each > rate), "max")


def _slower(rate: Rate) -> Rate:
    return max((each for each in RATES if rate == "max" or each < rate), default=rate)
