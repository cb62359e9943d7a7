"""The topic by which the embedded broker marks the end of a replay of retained messages.

MQTT has no packet that says "those were all the retained messages", so a client that must know
has to wait until the broker has been quiet for a while. The embedded broker spares it that wait.

A client subscribes, after its other filters, to a topic that ends in `/end-of-replay` and has no
wildcard. The embedded broker grants that filter without registering it, and sends one message on
the topic, with the retain flag, after the retained messages of all earlier filters. Any other
broker sees an ordinary subscription to a topic on which nobody publishes.
"""

END_OF_REPLAY = "end-of-replay"
