"""The embedded broker's sessions and subscriptions, and the delivery of messages to them.

This uses amqtt's private tables, and overrides some of its methods, so its version is pinned
exactly. No coroutine here suspends, except `save`. So each packet takes its whole effect before
any other client's does.
"""

import logging

import amqtt.broker
from amqtt.codecs_amqtt import encode_string
from amqtt.mqtt.packet import PUBLISH, MQTTFixedHeader
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import Session

from rps_broker.retained import Retained, RetainedMessages
from rps_broker.topic_rules import has_wildcard
from rps_core.mqtt.save_barrier import BROKER_SAVES
from rps_core.mqtt.subscriptions import END_OF_REPLAY
from rps_core.protocol.topics import SAVE
from rps_core.storage import Saver, StorageError

MAX_QOS = 1  # the highest at which it delivers

log = logging.getLogger("rps")


class EmbeddedBroker(amqtt.broker.Broker):
    """amqtt's `start` is never called, since neither its listeners nor its queues are used."""

    def __init__(self, retained: RetainedMessages) -> None:
        super().__init__({"listeners": {"default": {"type": "external"}}, "plugins": {}})
        self.logger = logging.Logger("amqtt")  # it has no parent, so its debug lines go nowhere
        self.retained = retained
        self.saver: Saver[Retained] | None = None  # None without a data folder
        self._wildcard_filters: set[str] = set()
        self._refused_versions: set[str] = set()

    async def open_session(self, session: Session, connection: BrokerProtocolHandler) -> bool:
        """Give the client id to this connection, and return whether it resumes an earlier session.

        An older connection with the same id is closed first, and its will is published. Producers
        rely on that: once the new one is accepted, nothing more from the old one takes effect.
        """
        client_id = session.client_id or ""
        old_session, old_connection = self._sessions.get(client_id, (None, None))
        if old_connection:
            await old_connection.stop()
        is_resumed = False
        if old_session and not old_session.clean_session and not session.clean_session:
            # Its subscriptions carry on by themselves, because amqtt knows them by client id.
            is_resumed, session.inflight_in = True, old_session.inflight_in
        elif old_session:
            await self._delete_session(client_id)
        self._sessions[client_id] = (session, connection)
        return is_resumed

    async def close_session(self, session: Session, connection: BrokerProtocolHandler) -> None:
        """Forget a clean session whose client has left, unless its id has been taken over."""
        if session.clean_session and self._get_handler(session) is connection:
            await self._delete_session(session.client_id or "")

    def log_refusal(self, version: str) -> None:
        """Say that a client spoke another version of MQTT. Clients retry, so say it only once."""
        if version not in self._refused_versions:
            self._refused_versions.add(version)
            remedy = "set the client to MQTT 3.1.1, or use another broker, such as Mosquitto"
            log.warning("the embedded broker refused an %s client: %s", version, remedy)

    async def subscribe(self, topic_filter: str, qos: int, session: Session) -> int:
        """Add or replace a subscription, and return its code for the SUBACK."""
        qos = min(qos, MAX_QOS)
        if topic_filter == SAVE or _is_replay_marker(topic_filter):
            return qos  # these ask for one answer, so there is nothing to store
        self.unsubscribe(topic_filter, session)  # or amqtt would keep the earlier QoS
        code = await self.add_subscription((topic_filter, qos), session)
        if topic_filter in self.subscriptions and has_wildcard(topic_filter):
            self._wildcard_filters.add(topic_filter)
        return code

    def unsubscribe(self, topic_filter: str, session: Session) -> None:
        """Remove a subscription, and its filter too if nobody else subscribes to that."""
        self._del_subscription(topic_filter, session)
        if not self.subscriptions.get(topic_filter):
            self.subscriptions.pop(topic_filter, None)
            self._wildcard_filters.discard(topic_filter)

    async def _del_all_subscriptions(self, session: Session) -> None:
        """amqtt calls this when it deletes a session. Its own would miss `_wildcard_filters`."""
        for topic_filter in list(self.subscriptions):
            self.unsubscribe(topic_filter, session)

    def subscriptions_of(self, session: Session) -> list[tuple[str, int]]:
        """A session's filters, each with its granted QoS."""
        return [
            (topic_filter, qos)
            for topic_filter, subscribers in self.subscriptions.items()
            for subscriber, qos in subscribers
            if subscriber.client_id == session.client_id
        ]

    def replay(self, topic_filter: str, qos: int, session: Session) -> None:
        """Send a session the retained messages that match one of its filters."""
        if _is_replay_marker(topic_filter):
            payload = BROKER_SAVES if self.saver else b"end"
            self._deliver(session, topic_filter, payload, qos=0, retain=True)
        elif topic_filter in self.subscriptions:  # a filter that was refused is not there
            for topic, payload, stored_qos in self.retained.matching(topic_filter):
                self._deliver(session, topic, payload, min(qos, stored_qos), retain=True)

    def publish(self, topic: str, payload: bytes, qos: int, retain: bool) -> None:
        """Send a message to its subscribers at once, and retain it if asked.

        amqtt's own delivery is much slower. It starts three tasks for each copy, and compares the
        topic with every filter, even those without a wildcard.
        """
        filters = [each for each in self._wildcard_filters if self._matches(topic, each)]
        for topic_filter in (topic, *filters):
            for subscriber, granted in self.subscriptions.get(topic_filter, ()):
                self._deliver(subscriber, topic, payload, min(granted, qos), retain=False)
        if retain:
            self.retained.put(Retained(topic, payload, qos))

    async def save(self) -> bool:
        """Commit the retained messages received so far, and return whether that worked."""
        try:
            if self.saver:
                await self.saver.save()
        except StorageError:  # the saver has published the cause
            return False
        return True

    def _deliver(
        self, session: Session, topic: str, payload: bytes, qos: int, retain: bool
    ) -> None:
        """Write a PUBLISH to the connection that now has this session's client id."""
        connection = self._get_handler(session)
        if connection and connection.writer and connection.session:
            qos = min(qos, MAX_QOS)
            packet_id = connection.session.next_packet_id.to_bytes(2) if qos else b""
            body = encode_string(topic) + packet_id + payload
            header = MQTTFixedHeader(PUBLISH, qos << 1 | retain, len(body))
            connection.writer.write(header.to_bytes() + body)


def _is_replay_marker(topic_filter: str) -> bool:
    """Whether a client subscribes to this only to learn that its earlier replays are complete."""
    return topic_filter.endswith(f"/{END_OF_REPLAY}") and not has_wildcard(topic_filter)
