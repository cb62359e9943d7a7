"""The link between a role and an MQTT broker."""
