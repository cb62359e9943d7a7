"""The embedded broker's tree of retained messages matches filters as MQTT says."""

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from rps_broker.retained import Retained, RetainedMessages

topics = st.lists(st.sampled_from(["a", "$b", ""]), min_size=1, max_size=3).map("/".join)
filters = st.tuples(
    st.lists(st.sampled_from(["a", "$b", "", "+"]), max_size=2), st.sampled_from("a+#")
).map(lambda parts: "/".join([*parts[0], parts[1]]))


@given(st.lists(st.tuples(topics, st.sampled_from([b"", b"x", b"yy"]))), filters)
def test_a_filter_finds_the_latest_message_of_each_matching_topic(writes, topic_filter):
    retained = RetainedMessages()
    for topic, payload in writes:
        retained.put(Retained(topic, payload, 1))
    latest = [Retained(topic, payload, 1) for topic, payload in dict(writes).items() if payload]
    expected = [each for each in latest if topic_matches_sub(topic_filter, each.topic)]
    assert sorted(retained.matching(topic_filter)) == sorted(expected)

    for message in latest:
        retained.put(message._replace(payload=b""))
    assert (retained.size, retained._root.children) == (0, {})
