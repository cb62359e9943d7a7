"""The `rps` command: arguments, signals, child processes and output."""
