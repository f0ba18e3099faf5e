"""Encryption of Variables and Connections at rest."""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

from tradewind.model.errors import UserError


class Cipher:
    """Seals with the first configured key, or else with one that it generates. Opens with any of them."""

    def __init__(self, configured: str | None, key_file: Path) -> None:
        from cryptography.fernet import Fernet, MultiFernet  # slow to import, and most commands need no secret

        keys = _split(configured or "")
        self._file = key_file
        self.origin = "the fernet_key that was set" if keys else f"the one generated in {key_file}"
        if not keys and not key_file.exists():
            _publish(key_file, Fernet.generate_key())
        self._stamp = _stamp(key_file)
        self._generated = _split(key_file.read_text()) if self._stamp else []
        keys += self._generated
        self.fingerprints = tuple(sha256(key.encode()).hexdigest()[:16] for key in keys)
        try:
            self._keys = [Fernet(key) for key in keys]
        except ValueError:
            raise UserError("fernet_key is not a Fernet key: it must be 32 bytes in URL-safe base64.") from None
        self._fernet = MultiFernet(self._keys)

    @property
    def stale(self) -> bool:
        """Whether the generated key has been replaced since it was read."""
        return self._stamp is not None and _stamp(self._file) not in (self._stamp, None)

    def generate_first(self) -> None:
        from cryptography.fernet import Fernet

        _replace(self._file, [Fernet.generate_key().decode(), *self._generated])

    def keep_only_first(self) -> None:
        _replace(self._file, self._generated[:1])

    def seal(self, plain: bytes) -> str:
        return self._fernet.encrypt(plain).decode()

    def position(self, sealed: str) -> int | None:
        """Of the key that opens it, if any does."""
        from cryptography.fernet import InvalidToken

        for position, key in enumerate(self._keys):
            with suppress(InvalidToken):
                key.decrypt(sealed)
                return position
        return None

    def open(self, sealed: str, what: str) -> bytes:
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(sealed)
        except InvalidToken:
            raise UserError(
                f"{what} was encrypted with a key that this site no longer has. "
                "Add the old key to fernet_key, after a comma, or set the value again."
            ) from None


def _split(keys: str) -> list[str]:
    return keys.replace(",", " ").split()


def _stamp(path: Path) -> tuple[int, int, int] | None:
    with suppress(FileNotFoundError):
        status = path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size
    return None


def _replace(path: Path, keys: list[str]) -> None:
    """On the disk before anything that the keys have encrypted is."""
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    _publish(draft, ",".join(keys).encode())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def _publish(path: Path, content: bytes) -> None:
    """Create the file whole or not at all. If two processes race, both then read the winner's."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
