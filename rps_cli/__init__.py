"""The `rps` command, which wires the roles together."""
