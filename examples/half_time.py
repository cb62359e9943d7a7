"""A `Role` of your own, which gives a run a break at half-time: half_time.py [BROKER_URL [NAME]]

A role does no I/O. It gets events and the time, and returns the messages to publish. So a test can
call it directly, and `run_role` runs the same code on a broker, reconnecting as needed.
"""

import asyncio
import math
import sys

from rps_live import Control, Effect, Envelope, Event, Role, State, run_role

BREAK = 3.0  # seconds
REPEAT_EVERY = 0.5  # seconds; any message may be lost, so it is sent until the state shows it


class HalfTime(Role):
    def __init__(self, name: str) -> None:
        super().__init__(title=None, channels=["state"])
        self.name = name

    def receive(self, event: Event, now: float) -> list[Effect]:
        match event:
            case Envelope(message=State() as state, stored=False):  # a live heartbeat
                break_has_begun = self.wake_at < math.inf
                if state.final or (break_has_begun and state.phase != "paused"):
                    self.done = True
                elif 2 * state.sent >= state.rounds and not break_has_begun:
                    if state.phase != "paused":
                        return [Envelope(self.name, "control", Control(action="pause"))]
                    print(f"half-time after {state.sent} rounds", flush=True)
                    self.wake_at = now + BREAK
        return []

    def tick(self, now: float) -> list[Effect]:
        if now < self.wake_at:
            return []
        self.wake_at = now + REPEAT_EVERY
        return [Envelope(self.name, "control", Control(action="resume"))]


async def main(url: str = "mqtt://127.0.0.1:1883", name: str = "default") -> None:
    await run_role(HalfTime(name), url, name)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
