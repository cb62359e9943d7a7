"""Which topics and filters the embedded broker accepts."""

import re

LONGEST = 65_535  # bytes in one of MQTT's strings
# MQTT lets a receiver hang up on a control character or a non-character (section 1.5.3), and
# Mosquitto's clients do. One such retained topic would disconnect them at every replay.
_LAST_TWO_OF_EACH_PLANE = "".join(
    chr(plane + last) for plane in range(0, 0x110000, 0x10000) for last in (0xFFFE, 0xFFFF)
)
_FORBIDDEN = re.compile(rf"[\x00-\x1f\x7f-\x9f\ufdd0-\ufdef{_LAST_TWO_OF_EACH_PLANE}]")


def is_valid_text(topic_or_filter: str) -> bool:
    """Whether every client can receive this string."""
    return 0 < len(topic_or_filter.encode()) <= LONGEST and not _FORBIDDEN.search(topic_or_filter)


def can_publish_to(topic: str) -> bool:
    """Whether a client may publish on this topic. Those that start with `$` are the broker's."""
    return is_valid_text(topic) and not topic.startswith("$") and not has_wildcard(topic)


def has_wildcard(topic_filter: str) -> bool:
    return "+" in topic_filter or "#" in topic_filter
