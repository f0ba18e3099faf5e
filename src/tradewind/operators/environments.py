"""Building virtual environments with uv, and keeping those that can be used again."""

import fcntl
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from tradewind import settings
from tradewind.operators.processes import SubprocessHook, ending, working_directory
from tradewind.sdk.exceptions import AirflowException

PINNED = re.compile(r"[\w.\-]+\s*(\[[^\]]*\])?\s*===?\s*[\w.!+\-]+\s*(;.*)?")
COMMENT = re.compile(r"(^|\s)#.*")
# pip's options for which uv has another name, or no need.
UV_OPTIONS = {"--no-cache-dir": "--no-cache", "--pre": "--prerelease=allow", "--prefer-binary": "", "--no-input": ""}


@dataclass
class Recipe:
    python: str | None  # a version; None for this interpreter
    requirements: list[str]  # the lines of a requirements file
    system_site_packages: bool
    options: list[str]
    indexes: list[str] | None  # None for the default index, and an empty list for none

    @property
    def pinned(self) -> bool:
        lines = list(filter(None, (COMMENT.sub("", line).strip() for line in self.requirements)))
        return bool(lines) and all(map(PINNED.fullmatch, lines))


@contextmanager
def environment(recipe: Recipe, cache: str | os.PathLike[str] | None, hook: SubprocessHook) -> Iterator[Path]:
    """The interpreter of an environment. It is destroyed after use, unless there is a cache or all is pinned."""
    if not cache and recipe.pinned:
        cache = settings.current().state_folder / "venvs"
    if cache:
        yield _cached(recipe, Path(cache).absolute(), hook)
        return
    with working_directory() as scratch:
        yield _build(recipe, Path(scratch, "venv"), hook)


def _cached(recipe: Recipe, cache: Path, hook: SubprocessHook) -> Path:
    digest = hashlib.sha256(repr((recipe, sys.executable, sys.version)).encode()).hexdigest()[:16]
    folder = cache / f"venv-{digest}"
    python, complete = folder / "bin" / "python", folder / "complete"
    cache.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and python.exists()):
            shutil.rmtree(folder, ignore_errors=True)
            _build(recipe, folder, hook)
            complete.touch()
    return python


def _build(recipe: Recipe, folder: Path, hook: SubprocessHook) -> Path:
    def uv(purpose: str, *arguments: str, **variables: str) -> None:
        result = hook.run_command([find_uv_bin(), *arguments], env={**os.environ, **variables}, cwd=os.curdir)
        if result.exit_code:
            raise AirflowException(f"Could not {purpose}: uv {ending(result.exit_code)}. The log has its reason.")

    shared = ["--system-site-packages"] if recipe.system_site_packages else []
    base = recipe.python or sys.executable
    uv(f"make an environment for Python {base}", "venv", "--no-project", "--python", base, *shared, str(folder))
    python = folder / "bin" / "python"
    if recipe.requirements:
        listing = folder / "requirements.txt"
        listing.write_text("\n".join(recipe.requirements), encoding="utf-8")
        options = [word for option in recipe.options if (word := UV_OPTIONS.get(option, option))]
        if recipe.indexes == []:
            options.append("--no-index")
        arguments = ["pip", "install", "--python", str(python), *options, "--requirement", str(listing)]
        uv("install the requirements", *arguments, **_index_variables(recipe.indexes))
    return python


def _index_variables(indexes: list[str] | None) -> dict[str, str]:
    """Addresses may hold passwords, which other users of the machine could read on a command line."""
    if not indexes:
        return {}
    *others, last = indexes  # uv tries its default index last
    return {"UV_DEFAULT_INDEX": last} | ({"UV_INDEX": " ".join(others)} if others else {})
