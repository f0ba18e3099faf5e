"""Comparing the folders with what was last loaded from them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tradewind.model.jobs import FileRecord
from tradewind.runner.freshness import environment_digest, fingerprint, unchanged
from tradewind.sdk.discovery import dag_files, is_zip, might_contain_dag
from tradewind.settings import Settings

EXAMPLES = Path(__file__).parents[1] / "examples"


@dataclass(slots=True)
class Differences:
    changed: list[str] = field(default_factory=list)  # new files too
    gone: list[str] = field(default_factory=list)


def site_folders(settings: Settings) -> list[Path]:
    """Plugins are evaluated too, so that their faults are reported like those of DAG files."""
    return [settings.dags_folder, settings.plugins_folder, *[EXAMPLES] * settings.load_examples]


class Scanner:
    def __init__(self, settings: Settings, roots: Sequence[Path]) -> None:
        """Each root is a folder or a single file."""
        self._safe_mode = settings.safe_mode
        self._roots = roots
        self._passed_over: dict[str, str] = {}  # files that hold no DAG, with their fingerprints

    def scan(self, known: Mapping[str, FileRecord], *, environment: bool = True) -> Differences:
        """With `environment`, a file has also changed if a variable that it read has another value in this process."""
        differences, found = Differences(), set()
        for root in self._roots:
            for path in map(str, [root] if root.is_file() else dag_files(root)):
                if path in found:
                    continue
                record = known.get(path)
                if record and unchanged(record.reads) and (not environment or _same_environment(record)):
                    found.add(path)
                elif self._worth_evaluating(path):
                    found.add(path)
                    differences.changed.append(path)
        differences.gone = [path for path in known if path not in found]
        return differences

    def _worth_evaluating(self, path: str) -> bool:
        mark = fingerprint(path)
        if mark in ("", "present") or self._passed_over.get(path) == mark or not path.isprintable():
            return False
        try:
            if is_zip(path) or not self._safe_mode or _mentions_dags(Path(path).read_bytes()):
                return True
        except OSError:
            return True  # evaluating it reports why it cannot be read
        self._passed_over[path] = mark
        return False


def _mentions_dags(source: bytes) -> bool:
    # Python cannot run a file saved as UTF-16, but its author should hear that, and not wait for it to show up.
    return might_contain_dag(source.replace(b"\0", b""))


def _same_environment(record: FileRecord) -> bool:
    return environment_digest(record.reads.environment, os.environ) == record.reads.environment_digest
