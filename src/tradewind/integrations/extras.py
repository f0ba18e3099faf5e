"""Reading the extra of a connection."""


def is_on(value: object) -> bool:
    """A switch is a boolean in JSON, and text in a URI."""
    return str(value).strip().lower() in ("true", "t", "yes", "y", "on", "1")
