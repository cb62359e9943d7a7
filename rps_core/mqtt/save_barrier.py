"""Asks the embedded broker to save its retained messages, and learns whether it could.

A PUBACK only says that a message is in the broker's memory. But the embedded broker answers a
subscription to `SAVE` only once all that it has received is on the disk, and refuses it otherwise.
While saving fails, it retains the cause on `SAVING_PROBLEM`.

No other broker is asked: it could not answer, and might hang up on a filter under `$SYS`.
"""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING

from rps_core.errors import Unconfirmed
from rps_core.protocol.messages import SavingProblem
from rps_core.protocol.topics import SAVE, SAVING_PROBLEM
from rps_core.storage import NotSaved

if TYPE_CHECKING:
    from rps_core.mqtt.client import Client

BROKER_SAVES = b"end; saves"  # the end-of-replay marker's payload, from a broker with a data folder


class SaveBarrier:
    """Lets a caller wait until the broker has saved. A `Session` calls the `on_...` methods.

    It belongs to one connection, since a later one may be to a broker that restarted unsaved.
    """

    def __init__(self) -> None:
        self.problem: str | None = None  # why the broker cannot save, if it cannot
        self._broker_saves = False  # whether the broker's marker was `BROKER_SAVES`
        self._client: Client | None = None  # set only while connected to a broker that saves
        # Each call of `wait` has a queue. It gets the SUBACK's codes, or None on a disconnection.
        self._waiting: set[asyncio.Queue[list[int] | None]] = set()

    def on_marker(self, payload: bytes, client: "Client") -> None:
        """Learn from an end-of-replay marker whether the broker saves. If so, follow its problems.

        `subscriptions.py` explains the marker.
        """
        self._broker_saves = payload == BROKER_SAVES
        if self._broker_saves and self._client is None:
            self._client = client
            client.subscribe_nowait([SAVING_PROBLEM], 0, lambda codes: None)

    def on_disconnected(self) -> None:
        """Fail every wait, and any later one."""
        self._client = None
        for answer in self._waiting:
            answer.put_nowait(None)

    def on_problem(self, payload: bytes) -> None:
        """Record a message on `SAVING_PROBLEM`. An empty one means that saving works again."""
        self.problem = SavingProblem.model_validate_json(payload).cause if payload else None

    async def wait(self, what: str, timeout: float) -> None:
        """Return once the broker has saved, or raise `NotSaved` or `Unconfirmed`.

        It returns at once if the broker is not one that saves. `what` begins an error's message.
        """
        if not self._broker_saves:
            return
        codes = None
        if self._client:
            answer = asyncio.Queue[list[int] | None]()
            self._waiting.add(answer)
            self._client.subscribe_nowait([SAVE], 0, answer.put_nowait)
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        codes = await answer.get()
            finally:
                self._waiting.remove(answer)
        if codes is None:
            raise Unconfirmed(f"{what}, but the broker did not confirm that it is saved")
        if codes != [0]:  # the broker refused the subscription, where it would grant QoS 0
            raise NotSaved(f"{what}, but that is not saved: {self.problem}")
