"""Which files of a folder may hold DAGs."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tradewind import settings
from tradewind.sdk.arguments import InvalidValue

Rule = Callable[[Path, bool], bool | None]  # given a path and whether it is a folder: ignore it, keep it, or no view


def might_contain_dag(source: bytes) -> bool:
    """Airflow's safe mode: a file that does not mention both DAGs and the library is not run.

    A plugin passes too, so that its faults are reported like a DAG file's.
    """
    text = source.lower()
    defines = b"dag" in text or b"asset" in text or b"airflowplugin" in text
    return defines and (b"airflow" in text or b"tradewind" in text)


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
        if (ignore_file := current / ".airflowignore").is_file():
            rules = [_rule(ignore_file, folder), *rules]
        for path in sorted(current.iterdir()):
            is_folder = os.path.isdir(path)  # noqa: PTH112 - false, not an error, for a link that cannot be followed
            if next((view for rule in rules if (view := rule(path, is_folder)) is not None), False):
                continue
            if is_folder:
                pending.append((path, rules))
            elif path.suffix in (".py", ".zip"):
                yield path


def _rule(file: Path, top: Path) -> Rule:
    lines = (line.partition("#")[0].strip() for line in file.read_text(encoding="utf-8-sig").splitlines())
    patterns = [line for line in lines if line]
    if settings.current().ignore_syntax == "glob":
        from pathspec import GitIgnoreSpec

        spec = GitIgnoreSpec.from_lines(patterns)
        return lambda path, is_folder: spec.check_file(f"{path.relative_to(file.parent)}{'/' * is_folder}").include
    try:
        expressions = list(map(re.compile, patterns))
    except re.error as error:
        raise InvalidValue(
            f"{file} has the pattern {error.pattern!r}, which is not a regular expression ({error}). "
            "Correct it, or set [core] dag_ignore_file_syntax = glob."
        ) from None
    return lambda path, is_folder: any(each.search(str(path.relative_to(top))) for each in expressions) or None
