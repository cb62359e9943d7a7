"""Print a tournament's scores until its result: python examples/follow.py [BROKER_URL [NAME]]"""

import asyncio
import sys

from rps_live import Result, Score, Subscriber


async def main() -> None:
    async with Subscriber(*sys.argv[1:]) as tournament:
        async for update in tournament:
            if isinstance(update, Score):
                print(update.interpretation, update.round, update.total)
            elif isinstance(update, Result):
                print("result", update.move.total, update.outcome.total)
                return


asyncio.run(main())
