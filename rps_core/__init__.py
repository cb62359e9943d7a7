"""The protocol (rules, messages, topics, cursor, timing) and the MQTT link."""
