"""What all roles agree on: the rules, the messages, the topics and the timing. It does no I/O."""
