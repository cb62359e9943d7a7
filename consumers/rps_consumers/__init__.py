"""The consumers: a scorer for each interpretation, and the reporter."""
