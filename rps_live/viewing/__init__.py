"""The viewer: what every audience knows of the tournaments on a broker. It does no I/O."""
