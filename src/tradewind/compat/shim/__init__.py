"""An `airflow` package and command for processes that Tradewind did not start through its own entry points."""

import base64
import csv
import hashlib
import os
import shlex
import shutil
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from tradewind.compat.version import version
from tradewind.model.errors import ConflictError, NotFoundError, UserError

FOLDER = Path(__file__).parent / "path"  # for PYTHONPATH

INSTALLER = "tradewind\n"
METADATA = f"""\
Metadata-Version: 2.1
Name: apache-airflow
Version: {version}
Summary: Tradewind's stand-in for Apache Airflow. Remove it with `tradewind shim uninstall`.
"""
SIGNATURE = "Tradewind's stand-in for Airflow"


def write_command(folder: Path) -> Path:
    """Make an `airflow` command that runs Tradewind in this interpreter."""
    program = "import sys; from tradewind.cli import main; sys.argv[0] = 'airflow'; sys.exit(main())"
    command = folder / "airflow"
    folder.mkdir(parents=True, exist_ok=True)
    # Moved into place, because a task may be running the old one.
    draft = folder / f".airflow-{os.getpid()}"
    draft.write_text(
        f'#!/bin/sh\n# {SIGNATURE}\nexec {shlex.join([sys.executable, "-P", "-c", program])} "$@"\n', "utf-8"
    )
    draft.chmod(0o755)
    return draft.replace(command)


def install(prefix: Path | None = None) -> Path:
    """Put the shim into this environment, or the one at `prefix`, as the distribution `apache-airflow`.

    Packages that require Airflow then install without it. Returns the folder of the new package.
    """
    packages, scripts = _folders(prefix)
    module = packages / "airflow" / "__init__.py"
    elsewhere = [] if prefix else [Path(folder, "airflow", "__init__.py") for folder in sys.path if folder]
    foreign = [info for info in packages.glob("apache_airflow-*-info") if info not in _installed(packages)]
    foreign += [file for file in (module, scripts / "airflow", *elsewhere) if file.exists() and not is_ours(file)]
    if foreign:
        raise ConflictError(
            f"A real Airflow is in this environment ({foreign[0]}), and the shim would replace it. Uninstall Airflow, "
            "or do without the shim: Tradewind's own commands and tasks do not need it."
        )
    info = packages / f"apache_airflow-{version}.dist-info"
    try:
        for earlier in _installed(packages):
            shutil.rmtree(earlier)
        contents = {
            info / "INSTALLER": INSTALLER,
            info / "METADATA": METADATA,
            module: (FOLDER / "airflow" / "__init__.py").read_text("utf-8"),
        }
        for file, text in contents.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text, "utf-8")
        _write_record(info / "RECORD", [*contents, write_command(scripts)])
    except PermissionError as error:
        raise UserError(f"{error.filename} cannot be written. Use a virtual environment of your own.") from None
    return module.parent


def uninstall(prefix: Path | None = None) -> None:
    """Remove the shim's own files. Provider packages and a real Airflow keep theirs."""
    packages, scripts = _folders(prefix)
    installed = _installed(packages)
    if not installed:
        raise NotFoundError(f"The shim is not installed in {packages}.")
    package = packages / "airflow"
    for file in (package / "__init__.py", scripts / "airflow"):
        if file.exists() and is_ours(file):
            file.unlink()
    shutil.rmtree(package / "__pycache__", ignore_errors=True)
    with suppress(OSError):
        package.rmdir()
    for info in installed:
        shutil.rmtree(info)


def _folders(prefix: Path | None) -> tuple[Path, Path]:
    paths = sysconfig.get_paths("venv", {"base": str(prefix)}) if prefix else sysconfig.get_paths()
    return Path(paths["purelib"]), Path(paths["scripts"])


def _installed(packages: Path) -> list[Path]:
    marks = packages.glob("apache_airflow-*.dist-info/INSTALLER")
    return [mark.parent for mark in marks if mark.read_text("utf-8") == INSTALLER]


def is_ours(file: Path) -> bool:
    return SIGNATURE.encode() in file.read_bytes()


def _write_record(record: Path, files: list[Path]) -> None:
    """The list by which pip can uninstall or replace the shim."""
    packages = record.parent.parent
    with record.open("w", encoding="utf-8", newline="") as output:
        rows = csv.writer(output)
        for file in files:
            data = file.read_bytes()
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            rows.writerow([os.path.relpath(file, packages), f"sha256={digest}", len(data)])
        rows.writerow([record.relative_to(packages), "", ""])
