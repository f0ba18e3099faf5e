"""Deciding whether a server is the one that it was before."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tradewind import settings
from tradewind.integrations.extras import is_on
from tradewind.sdk.exceptions import AirflowException

log = logging.getLogger(__name__)


def remembered() -> Path:
    return settings.current().state_folder / "known_hosts"


class HostKeyPolicy:
    """The key must be the connection's `host_key`, or one in a known_hosts file. That of a new host is remembered."""

    def __init__(self, extra: dict[str, Any]) -> None:
        self._pinned = str(extra.get("host_key") or "").split()
        self._may_change = is_on(extra.get("allow_host_key_change"))
        self._may_be_new = is_on(extra.get("no_host_key_check", True))

    def apply_to(self, client: Any) -> None:
        client.set_missing_host_key_policy(self)
        if not (self._pinned or self._may_change):
            for file in filter(os.path.exists, (remembered(), Path("~/.ssh/known_hosts").expanduser())):
                client.load_system_host_keys(str(file))

    def unwanted_types(self, offered: Iterable[str]) -> list[str]:
        """A server has several keys, and must be asked for the one that is pinned. A bare one is RSA, as in Airflow."""
        if not self._pinned:
            return []
        kind = next((word for word in self._pinned if word.startswith(("ssh-", "ecdsa-"))), "ssh-rsa")
        return [name for name in offered if name != kind and not (kind == "ssh-rsa" and name.startswith("rsa-sha2"))]

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        """Paramiko calls this for a host that is in none of the files, before it sends any credentials."""
        if self._pinned:
            if key.get_base64() not in self._pinned:
                raise changed(hostname, key, "correct the connection's host_key")
        elif not self._may_be_new:
            raise AirflowException(
                f"The host key of {hostname} ({key.fingerprint}) is not known, and no_host_key_check is false. "
                "Add it to ~/.ssh/known_hosts, or give it as the connection's host_key."
            )
        elif not self._may_change:
            log.info("Remembering the host key of %s: %s", hostname, key.fingerprint)
            try:
                remembered().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with remembered().open("a", encoding="utf-8") as file:  # appended, as other tasks write here too
                    file.write(f"{hostname} {key.get_name()} {key.get_base64()}\n")
            except OSError as error:
                raise AirflowException(
                    f"The host key of {hostname} cannot be remembered: {error}. Give it as the connection's host_key."
                ) from None


def changed(hostname: str, key: Any, remedy: str) -> AirflowException:
    return AirflowException(
        f"The host key of {hostname} has changed, to {key.fingerprint}, so this may be another machine. "
        f"If the new key is right, {remedy}."
    )
