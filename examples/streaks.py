"""A consumer of your own, which finds the longest winning streak: streaks.py [BROKER_URL [NAME]]"""

import asyncio
import sys

from rps_live import rounds


async def main() -> None:
    streak = longest = 0
    async for row in rounds(*sys.argv[1:3]):
        streak = streak + 1 if row.move_result == "win" else 0
        longest = max(longest, streak)
    print(f"the longest winning streak in {row.round} rounds is {longest}")


asyncio.run(main())
