"""A throwaway PostgreSQL server on the loopback address. It syncs its commits, as Tradewind's SQLite does."""

import os
import pwd
import secrets
import shutil
import subprocess
from pathlib import Path
from typing import Any

from benchmarks.systems.base import BenchmarkError, System, free_port


def start(system: System) -> str:
    """Returns its URL. It counts among the system's processes, and stops with them."""
    programs, port, password = _programs(), free_port(), secrets.token_hex(16)
    folder = system.folder / "postgres"
    folder.mkdir(mode=0o700)
    (folder / "password").write_text(password)
    account: dict[str, Any] = {}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        nobody = pwd.getpwnam("nobody")
        account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        system.folder.chmod(0o711)
        for path in (folder, folder / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
    data = f"--pgdata={folder / 'data'}"
    access = ["--username=bench", "--auth=password", f"--pwfile={folder / 'password'}"]
    system.call(programs / "initdb", data, *access, "--encoding=UTF8", "--locale=C", "--no-sync", **account)
    address = ["-h", "127.0.0.1", "-p", str(port)]
    system.serve("postgres", programs / "postgres", "-D", folder / "data", *address, "-k", "", **account)
    system.wait("PostgreSQL", lambda: subprocess.run([programs / "pg_isready", "-q", *address]).returncode == 0)
    return f"postgresql+psycopg://bench:{password}@127.0.0.1:{port}/postgres"


def _programs() -> Path:
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    if initdb := shutil.which("initdb") or (debian and debian[-1]):
        return Path(initdb).resolve().parent
    raise BenchmarkError("PostgreSQL's initdb is not on PATH. Install PostgreSQL, or add `--only tradewind`.")
