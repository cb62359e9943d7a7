"""The record that the web server keeps for a name, and what it calls for. There is no I/O here.

The broker holds results and logs. A record holds what the server's users have asked for, and the
guides that this needs. Only a user's request replaces a record or removes a guide. One that does
not match the broker, which may be another broker altogether, just waits.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from rps_core.protocol.messages import Rate, Result, State
from rps_core.protocol.model import Model
from rps_live.viewing.tournament_view import TournamentView
from rps_simulator.guide import Guide

Step = Literal["nothing", "start", "resume", "stop", "clear"]


class GuideId(NamedTuple):
    rounds: int
    checksum: int


def guide_id(source: Guide | State) -> GuideId:
    if isinstance(source, State):
        return GuideId(source.rounds, source.checksum)
    return GuideId(len(source), source.checksum(len(source)))


class KeptGuide(NamedTuple):
    guide: Guide
    finished_run: str | None  # its last run that is known to have finished


class Request(Model):
    """It is stored as JSON, so its fields are part of the data folder's format."""

    wanted: Literal["play", "stop", "remove"]
    asked_at: float  # Unix seconds; a run that began later is not displaced for this request
    pending_on: str | None  # a broker's address, until that has saved the new run or the removal
    run: str = ""
    guide: GuideId = GuideId(0, 0)
    rate: Rate = "max"
    paused: bool = False
    skip_to: int = 0


class Record(NamedTuple):
    request: Request | None = None
    guides: Mapping[GuideId, KeptGuide] = {}  # that of its run, and that of its last result

    def changed(self, **fields: object) -> "Record":
        """A copy with these fields of the request changed."""
        return self._replace(request=self.request and self.request.model_copy(update=fields))

    def replaced(self, request: Request, guide: Guide, view: TournamentView) -> "Record":
        """The record for a new run of this guide."""
        last = view.last_result
        guides = self._with_result(view).guides
        kept = {key: each for key, each in guides.items() if last and each.finished_run == last.run}
        return Record(request, {request.guide: KeptGuide(guide, None)} | kept)

    def following(self, view: TournamentView) -> "Record":
        """The record after what has happened to its run, which anyone may steer over MQTT."""
        request, state = self.request, view.state
        if not (request and state and state.run == request.run):
            return self
        if state.phase == "stopped":
            return self.changed(wanted="stop")
        if view.over:
            return self._with_result(view)
        pace = {"rate": state.rate, "paused": state.phase == "paused", "skip_to": state.skip_to}
        is_news = view.live or state.sent_at > request.asked_at  # and not from an older save
        if is_news and self.changed(**pace) != self:
            return self.changed(**pace, asked_at=state.sent_at)
        return self

    def guide_of(self, result: Result) -> Guide | None:
        return {kept.finished_run: kept.guide for kept in self.guides.values()}.get(result.run)

    def is_resuming(self, view: TournamentView | None) -> bool:
        """Whether its run has had no producer since a restart. The old lease must run out first."""
        request = self.request
        if not (request and request.guide in self.guides and view and view.state):
            return False
        return view.state.run == request.run and not (view.over or view.beats)

    def _with_result(self, view: TournamentView) -> "Record":
        if not (view.state and view.result and (key := guide_id(view.state)) in self.guides):
            return self
        finished = self.guides[key]._replace(finished_run=view.result.run)
        return self._replace(guides={**self.guides, key: finished})


def next_step(record: Record, view: TournamentView, is_pending: bool) -> Step:
    """`is_pending` means that this broker should have the new run or removal, and lacks it."""
    request, state = record.request, view.state
    if request is None or (request.wanted != "remove" and request.guide not in record.guides):
        return "nothing"
    if state and state.run == request.run:
        if view.over:
            return "nothing"
        if not view.live:
            return "resume"  # even to stop it, since only a producer can say that it has stopped
        return "stop" if request.wanted == "stop" else "nothing"
    if not is_pending or view.live or (state and state.started_at > request.asked_at):
        return "nothing"
    return "clear" if request.wanted == "remove" else "start"
