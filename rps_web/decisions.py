"""What the server does with a kept guide, given what the broker shows under its name.

    the broker shows its run as   and                                  decision
    the current run               it is unfinished, and never stopped  resume
    the current run               otherwise                            keep
    the last result               a later run has a result too         delete
    the last result               otherwise                            keep
    neither                       it was stopped, and another run is   delete
                                  current
    neither                       otherwise                            list

A missing run is never played again unasked, because its absence has no single cause: the broker
may have forgotten it, someone may have removed it, or this may be another broker. No rule reads a
clock, since the clocks of the server and of other producers can differ.
"""

from typing import Literal

from rps_live.viewing.tournament_view import TournamentView
from rps_web.records import Record, guide_id

Decision = Literal[
    "resume",  # play the run on, whenever it has no producer
    "keep",  # for Play again, and for the last result's chart and rounds
    "delete",  # a user has replaced it
    "list",  # show it on the standings page, where a user can play or remove it
]


def decide(record: Record, view: TournamentView) -> Decision:
    state = view.state
    if state and state.run == record.run:
        # Someone may have resumed it with roles of their own, which this server cannot run.
        return "keep" if state.final or record.stopped or state.without else "resume"
    if view.previous and view.previous.run == record.run:
        return "delete" if view.result else "keep"
    return "delete" if record.stopped and state else "list"


def listed(records: list[Record], view: TournamentView) -> list[Record]:
    """Return one record for each guide that the broker does not show, in the order given.

    Play again gives a guide a second record. The guide is listed only if none of them is in use.
    """
    in_use = {each.guide for each in records if decide(each, view) != "list"}
    if view.state:
        in_use.add(guide_id(view.state))
    return list({each.guide: each for each in records if each.guide not in in_use}.values())
