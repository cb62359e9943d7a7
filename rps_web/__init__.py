"""The browser scoreboard."""
