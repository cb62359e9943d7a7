"""The scoreboard's web server: it shows tournaments, and plays the guides that users upload.

`scoreboard.py` assembles the parts, so start there. The page itself is in `static/`.
"""
