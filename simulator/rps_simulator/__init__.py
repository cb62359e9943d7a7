"""The producer, which streams a guide, and the parser that reads one."""
