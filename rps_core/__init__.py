"""What the other packages share: the protocol, the MQTT link, errors and SQLite files."""
