"""Whether what an evaluation read is still as it was."""

import os
import stat
from collections.abc import Iterable, Mapping
from hashlib import blake2b

from tradewind.model.reads import Reads

_stat = os.stat  # while a file is evaluated, `os.stat` itself is watched


def fingerprint(path: str, *, listing: bool = False) -> str:
    """Changes whenever a file does. For a folder it says only that it is one, unless its entries were read."""
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return ""
    if not stat.S_ISREG(status.st_mode) and not listing:
        return "present"
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def unchanged(reads: Reads) -> bool:
    return all(fingerprint(path) == seen for path, seen in reads.files.items()) and all(
        fingerprint(path, listing=True) == seen for path, seen in reads.listings.items()
    )


def digest(content: bytes) -> str:
    return blake2b(content, digest_size=16).hexdigest()


def environment_digest(names: Iterable[str], environment: Mapping[str, str]) -> str:
    return digest(repr([environment.get(name) for name in names]).encode())
