"""The facts that the web server keeps about a run, and when they call for restoring it.

A record holds no wishes. It follows what the broker shows, and lets the server put the run back
where the broker has lost it.
"""

from typing import NamedTuple, Self

from rps_core.protocol.messages import Rate, State
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.checkpoint import Checkpoint
from rps_simulator.guide import Guide


class GuideId(NamedTuple):
    rounds: int
    checksum: int


def guide_id(source: Guide | State) -> GuideId:
    if isinstance(source, State):
        return GuideId(source.rounds, source.checksum)
    return GuideId(len(source), source.checksum(len(source)))


class Record(Checkpoint):
    name: str
    guide: GuideId
    broker: str | None = None  # the address of the first broker on which the run was seen
    rate: Rate = "max"
    paused: bool = False
    skip_to: int = 0
    paced_at: float = 0.0  # the `sent_at` of the state that this pace is from

    def following(self, state: State, view: TournamentView, broker: str) -> Self:
        """The record after a state of its run, which anyone may steer over MQTT."""
        facts: dict[str, object] = {
            "broker": broker,
            "epoch": max(self.epoch, state.epoch),
            "previous": self.previous or view.previous,
        }
        position = {
            "scored": view.progress,
            "elapsed": state.elapsed,
            "first_round_at": state.first_round_at,
        }
        pace = {"rate": state.rate, "paused": state.phase == "paused", "skip_to": state.skip_to}
        is_news = view.live or state.sent_at > self.paced_at  # and not from an older save
        if self.result:
            pass
        elif view.result or state.phase == "stopped":
            facts |= position | {"result": view.result, "stopped": not view.result}
        elif is_news and not state.final and self.model_copy(update=pace) != self:
            facts |= position | pace | {"paced_at": state.sent_at}
        return self.model_copy(update=facts)

    def needs_restoring(self, state: State | None) -> bool:
        """Whether its own broker, with this state under the name, lacks anything of the run.

        the name holds                                   restore
        nothing, or a run that this one has displaced    yes
        this run, finished or stopped                    no, unless it has lost its result
        this run, unfinished or failed                   yes
        any other run                                    no
        """
        if state is None or self.has_displaced(state):
            return True
        is_over = state.phase == "finished" or (state.phase == "stopped" and not self.result)
        return state.run == self.run and not is_over
