"""Makes the key and the passwords that compose.yaml needs, in the given folder. Those that exist are kept."""

import base64
import os
import secrets
import sys
from pathlib import Path


def keep(path: Path, value: str) -> str:
    if not path.exists():
        draft = path.with_suffix(".draft")
        draft.write_text(value)
        draft.replace(path)
    return path.read_text()


os.umask(0o077)
site, broker = Path(sys.argv[1], "site"), Path(sys.argv[1], "broker")
keep(site / "fernet-key", base64.urlsafe_b64encode(secrets.token_bytes(32)).decode())
password = keep(site / "database-password", secrets.token_hex(24))
keep(site / "database-url", f"postgresql://tradewind:{password}@postgres:5432/tradewind")
password = keep(broker / "password", secrets.token_hex(24))
keep(broker / "url", f"redis://:{password}@redis:6379/0")
