"""The sending side: reads or generates a guide, and streams it."""
