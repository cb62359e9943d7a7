"""The protocol's intervals and limits, on which all roles must agree."""

HEARTBEAT = 0.5  # seconds between a producer's states
SILENCE = 3 * HEARTBEAT  # seconds without a heartbeat after which a producer is presumed dead
WINDOW = 500  # rounds in flight to the slower scorer; half of what common brokers queue per client
EACH_ROUND_UP_TO = 100  # rounds a second; above this, one score update covers several rounds
DEFAULT_TIMEOUT = 30.0  # seconds without progress before a producer or a reader gives up
