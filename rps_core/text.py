"""Makes text from outside safe to show on a terminal."""


def printable(text: str, limit: int = 300) -> str:
    """Escape the control characters in `text`, and cut it off after `limit` characters."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:limit])
    return shown + "..." if len(text) > limit else shown
