"""What one evaluation of a DAG file depended on, so that a change to any of it can be noticed."""

from msgspec import Struct


class Reads(Struct, frozen=True, omit_defaults=True):
    files: dict[str, str] = {}  # path: its fingerprint, which is empty for a path that was missing
    listings: dict[str, str] = {}  # the same for folders whose entries were read
    values: tuple[str, ...] = ()  # Variables and Connections, as named by `value_name`
    environment: tuple[str, ...] = ()
    environment_digest: str = ""
    content_digest: str = ""  # of the files that it read from the site's own folders
    outside: bool = False  # it used the network, a database or a subprocess, whose answers cannot be watched


def value_name(kind: str, key: str) -> str:
    return f"{kind}:{key}"
