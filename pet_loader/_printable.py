"""Keeps users' text from acting on a terminal."""


def printable(text: object) -> str:
    """Returns one line in which whatever a terminal would obey is spelled out, as in `\\x1b`."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
