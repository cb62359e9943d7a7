"""The receiving side: the scorers, the reporter and the scoreboards."""
