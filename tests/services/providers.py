"""An environment with a few of Airflow's providers, apart from the one in which the built-ins are tested."""

import fcntl
import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.services.database import accepts, free_port

ROOT = Path(__file__).parents[2]
# Each installer gets a share, so that both are seen to leave Airflow out.
PROVIDERS = {
    "uv": ["amazon==9.39.0", "postgres==7.1.2", "http==6.5.0", "cncf-kubernetes==12.1.0"],
    "pip": ["docker==4.6.1"],
}
OTHERS = ["dag-factory==1.1.0", "moto[s3]==5.2.7", "flask", "flask-cors"]
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "DO_NOT_TRACK": "true",
    "AIRFLOW__DAG_FACTORY__ENABLE_TELEMETRY": "False",
}


@pytest.fixture(scope="session")
def provider_python():
    """The interpreter of that environment, which is made under .peers/ on first use."""
    folder = ROOT / ".peers" / f"providers-python{sys.version_info.major}.{sys.version_info.minor}"
    python, complete = folder / "bin" / "python", folder / "complete"
    recipe = hashlib.sha256(repr((PROVIDERS, OTHERS, str(ROOT))).encode() + (ROOT / "pyproject.toml").read_bytes())
    folder.parent.mkdir(exist_ok=True)
    with (folder.parent / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists() or complete.read_text() != recipe.hexdigest():
            add = [find_uv_bin(), "--quiet", "pip", "install", "--python", python]
            commands = [
                [find_uv_bin(), "--quiet", "venv", "--allow-existing", "--python", sys.executable, folder],
                [*add, "pip", "--editable", ROOT],
                *(
                    [python, "-m", "tradewind", "providers", "install", "--installer", installer, *names]
                    for installer, names in PROVIDERS.items()
                ),
                [*add, *OTHERS],
            ]
            for command in commands:
                subprocess.run(command, check=True, env=os.environ | OFFLINE)
            complete.write_text(recipe.hexdigest())
    return python


@pytest.fixture(scope="session")
def moto(provider_python):
    """The address of a stand-in for AWS."""
    port = free_port()
    command = [provider_python, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | OFFLINE, stderr=subprocess.DEVNULL) as server:
        try:
            while not accepts(port):
                with pytest.raises(subprocess.TimeoutExpired):
                    server.wait(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()
