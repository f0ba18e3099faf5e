"""Deciding whether a server is the one that it was before."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tradewind import settings
from tradewind.integrations.clients import is_on, library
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
        self._revoked: set[str] = set()

    def apply_to(self, client: Any) -> None:
        client.set_missing_host_key_policy(self)
        if self._pinned or self._may_change:
            return
        # Paramiko's own reader fails on a whole file if one line starts with @cert-authority or @revoked.
        hostkeys = library("paramiko.hostkeys")
        files = filter(os.path.exists, (remembered(), Path("~/.ssh/known_hosts").expanduser()))
        lines = [line.split() for file in files for line in file.read_text(encoding="utf-8-sig").splitlines()]
        self._revoked = {word for words in lines if words[:1] == ["@revoked"] for word in words}
        for words in reversed(lines):  # so that the first key of a host is the one that stays
            if len(words) >= 3 and words[0][0] not in "#@" and words[2] not in self._revoked:
                with suppress(hostkeys.SSHException):
                    entry = hostkeys.HostKeyEntry.from_line(" ".join(words))
                    for name in entry.hostnames if entry else ():
                        client.get_host_keys().add(name, words[1], entry.key)

    def unwanted_types(self, offered: Iterable[str]) -> list[str]:
        """A server has several keys, and must be asked for the one that is pinned. A bare one is RSA, as in Airflow."""
        if not self._pinned:
            return []
        kind = next((word for word in self._pinned if word.startswith(("ssh-", "ecdsa-"))), "ssh-rsa")
        return [name for name in offered if name != kind and not (kind == "ssh-rsa" and name.startswith("rsa-sha2"))]

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        """Paramiko calls this for a host that is in none of the files, before it sends any credentials."""
        if key.get_base64() in self._revoked:
            raise AirflowException(f"The host key of {hostname} ({key.fingerprint}) is revoked in known_hosts.")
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
