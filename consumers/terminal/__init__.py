"""The terminal scoreboard."""
