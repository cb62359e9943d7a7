"""The routes that steer: they send a control to one tournament, or to every live one."""

import time
from collections.abc import Mapping

from aiohttp import web
from pydantic import ValidationError

from rps_core.errors import BadInput, NoConnection
from rps_core.protocol.messages import Control
from rps_core.protocol.topics import explain
from rps_live.viewing.pending_control import PendingControl
from rps_web.bodies import Uploads, decompress
from rps_web.deadline import Deadline
from rps_web.requests import ANSWER_WITHIN, SAVE_WITHIN
from rps_web.server import error_response
from rps_web.tournaments import Tournaments


class ControlRoutes:
    def __init__(self, tournaments: Tournaments) -> None:
        self.routes = [web.post("/control", self._one), web.post("/control/all", self._all)]
        self._tournaments, self._viewer = tournaments, tournaments.viewer
        self._uploads = Uploads()  # not shared with guides, which must not crowd out a Stop

    async def _one(self, request: web.Request) -> web.Response:
        """Send the control in the body to one tournament, and answer once it is confirmed."""
        control, name = await self._control_in(request), self._tournaments.name_in(request)
        # A control that names a run is meant for it, even if a restart has changed its producer.
        if control.run:
            control = control.model_copy(update={"producer": None})
        [pending] = await self._send({name: control}, Deadline.of(request))
        if pending.error is None:
            return web.Response(text="confirmed")
        return error_response(pending.error, pending.sent)

    async def _all(self, request: web.Request) -> web.Response:
        """Pause or resume every live tournament, and say which ones confirmed."""
        action = (await self._control_in(request)).action
        if action not in ("pause", "resume"):
            raise BadInput("only pause and resume can be sent to every tournament")
        deadline = Deadline.of(request)
        async with deadline.enforced():
            await self._tournaments.wait_for_broker(self._viewer.knows_all)
        controls = {
            name: Control(action=action, producer=view.state.producer)
            for name, view in self._viewer.tournaments.items()
            if view.live and view.state
        }
        outcomes = await self._send(controls, deadline)
        confirmed = sorted(each.name for each in outcomes if each.error is None)
        failed = {each.name: str(each.error) for each in outcomes if each.error}
        runs = [  # the page makes a race of the runs that it has resumed
            {"name": each.name, "run": each.state.run}
            for each in sorted(outcomes, key=lambda each: each.name)
            if each.error is None and each.state and not each.state.loop
        ]
        return web.json_response({"confirmed": confirmed, "failed": failed, "runs": runs})

    async def _control_in(self, request: web.Request) -> Control:
        try:
            async with self._uploads.receive(request, Deadline.of(request)) as body:
                control = Control.model_validate_json(decompress(request, body))
        except ValidationError as error:
            raise BadInput(explain(error)) from None
        if not self._viewer.connection.up:
            raise NoConnection("the broker was away")
        return control

    async def _send(
        self, controls: Mapping[str, Control], deadline: Deadline
    ) -> list[PendingControl]:
        """Publish these controls together, and return once each is confirmed or has failed."""
        deadline.check()
        link, now = self._tournaments.link, time.monotonic()
        pending = [
            self._viewer.order(
                PendingControl(name, control, now, senders_time_left=deadline.seconds_left)
            )
            for name, control in controls.items()
        ]
        link.wake()
        await link.wait_until(lambda: all(each.done for each in pending))
        if any(each.error is None for each in pending):
            seconds_left = now + ANSWER_WITHIN + SAVE_WITHIN - time.monotonic()
            await link.confirm_saved("the control was obeyed", seconds_left)
        return pending
