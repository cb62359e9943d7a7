"""What both sides of the broker share: rules, messages, topics, settings and the MQTT link."""
