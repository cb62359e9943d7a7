"""Roles with a mistake, as someone else might write them. Their messages have no seal."""

from rps_consumers.reporter import Reporter
from rps_consumers.scorer import Scorer
from rps_core.protocol.messages import Result, Score


class Unsealed:
    is_from_outside = True  # for a test's own bookkeeping; it is not published

    def model_dump_json(self):
        return super().model_dump_json(exclude={"seal"})


def unsealed(message, path=None):
    """A copy that is published without a seal, and with one field too high by one."""
    fields = message.model_dump(exclude={"seal"})
    if path:
        *outer, key = path.split(".")
        (fields[outer[0]] if outer else fields)[key] += 1
    return (OutsideScore if isinstance(message, Score) else OutsideResult)(**fields)


class OutsideScore(Unsealed, Score):
    pass


class OutsideResult(Unsealed, Result):
    pass


class WrongScorer(Scorer):
    """From round `since` on, one field of its scores is too high by one."""

    def __init__(self, since=50, field="total"):
        super().__init__("move")
        self._since, self._field = since, field

    def _on_score(self, *_):
        pass  # it keeps its own totals

    def _on_state(self, name, state, stored, now):
        return super()._on_state(name, state.model_copy(update={"without": ()}), stored, now)

    def _score(self, run, tally):
        score = super()._score(run, tally)
        is_possible = score.total < 9 * score.round  # a total above that is refused as invalid
        return unsealed(score, self._field if score.round >= self._since and is_possible else None)


class WrongReporter(Reporter):
    def receive(self, event, now):
        right = super().receive(event, now)
        return [each._replace(message=unsealed(each.message, "move.total")) for each in right]
