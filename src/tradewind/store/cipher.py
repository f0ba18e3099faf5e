"""Encryption of Variables and Connections at rest."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from tradewind.model.errors import UserError


class Cipher:
    """Seals with the first configured key, or else with one that it generates. Opens with any of them."""

    def __init__(self, configured: str | None, key_file: Path) -> None:
        from cryptography.fernet import Fernet, MultiFernet  # slow to import, and most commands need no secret

        keys = [key.strip() for key in (configured or "").split(",") if key.strip()]
        self.origin = "the fernet_key that was set" if keys else f"the one generated in {key_file}"
        if not keys and not key_file.exists():
            _publish(key_file, Fernet.generate_key())
        if key_file.exists():
            keys.append(key_file.read_text().strip())
        try:
            self._keys = [Fernet(key) for key in keys]
        except ValueError:
            raise UserError("fernet_key is not a Fernet key: it must be 32 bytes in URL-safe base64.") from None
        self._fernet = MultiFernet(self._keys)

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


def _publish(path: Path, content: bytes) -> None:
    """Create the file whole or not at all. If two processes race, both then read the winner's."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=path.parent) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
        with suppress(FileExistsError):
            os.link(draft.name, path)
