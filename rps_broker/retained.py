"""The embedded broker's retained messages, in memory."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple


class Retained(NamedTuple):
    topic: str
    payload: bytes  # empty to delete the topic's message, as in MQTT
    qos: int


@dataclass(slots=True)
class _Level:
    message: Retained | None = None
    children: dict[str, "_Level"] = field(default_factory=dict)


class RetainedMessages:
    """A tree with a node for each topic level, so that a filter visits only what it can match.

    If each filter were compared with every topic, as amqtt does, reading all tournaments one by one
    would take time that grows with the square of their number.
    """

    def __init__(self) -> None:
        self.size = 0  # bytes of topics and payloads
        self.on_change: Callable[[Retained | None, Retained], None] = lambda old, new: None
        self._root = _Level()

    def put(self, message: Retained) -> None:
        """Store or delete a topic's message, and call `on_change` if that changes anything."""
        names, path = message.topic.split("/"), [self._root]
        for name in names:
            if name not in path[-1].children:
                path[-1].children[name] = _Level()
            path.append(path[-1].children[name])
        old, new = path[-1].message, message if message.payload else None
        path[-1].message = new
        self.size += _size(new) - _size(old)
        if new != old:
            self.on_change(old, message)
        while names and not path[-1].message and not path[-1].children:  # remove empty levels
            path.pop()
            del path[-1].children[names.pop()]

    def matching(self, topic_filter: str) -> list[Retained]:
        """The messages whose topics match the filter."""
        levels = [self._root]
        for name in topic_filter.split("/"):
            if name == "#":
                for level in levels:  # the list grows until it holds every descendant
                    levels.extend(level.children.values())
            elif name == "+":
                levels = [child for level in levels for child in level.children.values()]
            else:
                levels = [level.children[name] for level in levels if name in level.children]
        # In MQTT, a filter that starts with a wildcard does not match topics such as `$SYS/...`.
        found = [level.message for level in levels if level.message]
        return [each for each in found if each.topic[:1] != "$" or topic_filter[:1] == "$"]


def _size(message: Retained | None) -> int:
    return len(message.topic) + len(message.payload) if message else 0
