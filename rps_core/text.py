"""Text for people: escaping it for a terminal, and shared wording."""


def printable(text: str, limit: int = 300) -> str:
    """Escape the control characters in `text`, and cut it off after `limit` characters."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[:limit])
    return shown + "..." if len(text) > limit else shown


def count_of(number: int, noun: str) -> str:
    """Return the number with its noun, as in "1 round" and "2,500 rounds"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
