"""Microsoft's emulator of Azure Blob Storage, in memory, with an account of the tests' own."""

import os
import subprocess
import time
from base64 import b64encode
from pathlib import Path

import pytest

from tests.services.database import accepts, free_port, require

TOOLS = Path(__file__).parents[2] / ".tools" / "azurite" / "node_modules" / ".bin"  # where .ci/run installs it
ACCOUNT = "shop"
KEY = b64encode(b"not a real account key").decode()


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    """The account's URL."""
    folder, port = tmp_path_factory.mktemp("azurite"), free_port()
    command = [require("azurite-blob", TOOLS), "--blobHost", "127.0.0.1", "--blobPort", str(port), "--silent"]
    command += ["--disableTelemetry", "--inMemoryPersistence", "--skipApiVersionCheck"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}) as server:
        try:
            while not accepts(port):
                assert server.poll() is None
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/{ACCOUNT}"
        finally:
            server.kill()
