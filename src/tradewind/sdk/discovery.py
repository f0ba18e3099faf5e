"""Which files of a folder may hold DAGs."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from unicodedata import normalize

from tradewind import settings
from tradewind.model.errors import UserError
from tradewind.sdk.arguments import InvalidValue

Rule = Callable[[Path, bool], bool | None]  # given a path and whether it is a folder: ignore it, keep it, or no view

_IGNORE_FILE = ".airflowignore"


class InvalidIgnoreFile(InvalidValue, UserError):
    """No file is run until it is mended, as one that it names might be."""


def might_contain_dag(source: bytes) -> bool:
    """Airflow's safe mode: a file that does not mention both DAGs and the library is not run.

    A plugin passes too, so that its faults are reported like a DAG file's.
    """
    text = source.lower()
    defines = b"dag" in text or b"asset" in text or b"airflowplugin" in text
    return defines and (b"airflow" in text or b"tradewind" in text)


def is_zip(path: str | Path) -> bool:
    return str(path).lower().endswith(".zip")


def dag_files(folder: Path) -> Iterator[Path]:
    """The `.py` and `.zip` files that no `.airflowignore` excludes, following each link once."""
    pending: list[tuple[Path, list[Rule]]] = [(folder, [])]
    visited: set[Path] = set()
    while pending:
        current, rules = pending.pop()
        if not current.is_dir() or (real := current.resolve()) in visited:
            continue
        visited.add(real)
        if current != folder and not os.access(current, os.R_OK | os.X_OK):  # such as a volume's lost+found
            continue
        paths = sorted(current.iterdir())
        rules = [_rule(path, folder) for path in paths if path.name.lower() == _IGNORE_FILE and path.is_file()] + rules
        for path in paths:
            is_folder = os.path.isdir(path)  # noqa: PTH112 - false, not an error, for a link that cannot be followed
            if next((view for rule in rules if (view := rule(path, is_folder)) is not None), False):
                continue
            if is_folder:
                pending.append((path, rules))
            elif path.suffix.lower() in (".py", ".zip"):
                yield path


def _rule(file: Path, top: Path) -> Rule:
    try:
        text = _composed(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidIgnoreFile(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    patterns = [line for line in lines if line]
    if settings.current().ignore_syntax == "glob":
        from pathspec import GitIgnoreSpec

        try:
            check = GitIgnoreSpec.from_lines(patterns).check_file
        except (ValueError, re.error) as error:
            raise InvalidIgnoreFile(f"{file} has a pattern that is not a glob ({error}). Correct it.") from None
        return lambda path, is_folder: check(_composed(path.relative_to(file.parent)) + "/" * is_folder).include
    expressions = [_expression(file, pattern) for pattern in patterns]
    return lambda path, is_folder: any(each.search(_composed(path.relative_to(top))) for each in expressions) or None


def _expression(file: Path, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise InvalidIgnoreFile(
            f"{file} has the pattern {pattern!r}, which is not a regular expression ({error}). "
            "Correct it, or set [core] dag_ignore_file_syntax = glob."
        ) from None


def _composed(text: str | Path) -> str:
    """macOS stores an accent in a file's name apart from its letter, and keyboards type the two as one."""
    return normalize("NFC", str(text))
