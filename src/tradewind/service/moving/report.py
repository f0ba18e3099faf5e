"""What an import did, and what it could not do."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Report:
    brought: Counter[str] = field(default_factory=Counter)  # by kind of thing
    left: Counter[str] = field(default_factory=Counter)  # how often each sentence applies
    under_way: set[str] = field(default_factory=set)  # tasks whose outcome Airflow does not know yet
    locked: bool = False  # a secret could not be decrypted
    dialect: int | None = None  # if it was not set before

    def leave(self, what: str, why: object) -> None:
        self.left[f"{what}: {why}"] += 1
