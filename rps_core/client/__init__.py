"""One connection to a broker, built in three layers that share one interface.

- `plain.py` is a complete client on aiomqtt's public API. Start there, or copy it.
- `fixes.py` corrects faults of aiomqtt and paho.
- `tuning.py` makes it faster.

The last two override private methods, so check them against any new version of either library.
"""

from rps_core.client.tuning import TunedClient as Client

__all__ = ["Client"]
