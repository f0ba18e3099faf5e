"""Replacing secrets with `***` before text is stored."""

import re
from collections.abc import Iterable

MASK = "***"


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets: frozenset[str] = frozenset(secrets)
        self._pattern: re.Pattern[str] | None = None

    def add(self, secrets: Iterable[str]) -> None:
        self.secrets = self.secrets.union(secrets)
        self._pattern = None

    def mask(self, text: str) -> str:
        if not self.secrets:
            return text
        if self._pattern is None:
            longest_first = sorted(self.secrets, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(re.escape, longest_first)))
        return self._pattern.sub(MASK, text)

    def split(self, text: str) -> tuple[str, str]:
        """Mask a piece of a stream. Returns what can be written now, and an end that may be the start of a secret."""
        text = self.mask(text)
        cut = len(text)
        for secret in self.secrets:
            start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
            while 0 <= start < cut and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start >= 0:
                cut = min(cut, start)
        return text[:cut], text[cut:]
