"""The viewer, which reduces a broker's messages to what scoreboards show. It does no I/O."""
