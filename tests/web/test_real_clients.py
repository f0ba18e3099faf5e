"""Airflow's own clients and a fuzzer against a real site. Each is installed once, in an environment under .peers/."""

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from tests.server import PASSWORD, Server
from tradewind.store import dags

CLIENTS = Path(__file__).parent / "clients"
PEERS = Path(__file__).parents[2] / ".peers"
EXAMPLES = os.environ.get("FUZZ_EXAMPLES", "2")  # for each operation
SEED = os.environ.get("FUZZ_SEED", "1")


def environment(package, version):
    folder = PEERS / f"{package}-{version}-python{sys.version_info.major}.{sys.version_info.minor}"
    PEERS.mkdir(exist_ok=True)
    with (PEERS / f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete := folder / "complete").exists():
            uv = [find_uv_bin(), "--quiet"]
            subprocess.run([*uv, "venv", "--allow-existing", "--python", sys.executable, folder], check=True)
            install = ["pip", "install", "--compile-bytecode", "--python", folder, f"{package}=={version}"]
            subprocess.run([*uv, *install], check=True)
            complete.touch()
    return folder / "bin"


@pytest.fixture
def shop(site):
    site.write("shop.py", (CLIENTS / "dags.py").read_text())
    site.write("broken.py", "from airflow import DAG\n1 / 0")
    with Server(site) as server:
        site.start()
        site.wait(lambda: site.errors() and site.read(dags.get, "shop"))
        yield server


@pytest.mark.parametrize(("walk", "version"), [("v1.py", "2.10.0"), ("v2.py", "3.3.2")])
def test_airflows_client_walks_through_every_resource(shop, walk, version):
    python = environment("apache-airflow-client", version) / "python"
    login = {"WALK_URL": shop.url, "WALK_USERNAME": "admin", "WALK_PASSWORD": PASSWORD}
    done = subprocess.run([python, "-B", CLIENTS / walk], env=login, capture_output=True, text=True)
    assert done.stdout == "walked\n", done.stderr


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_no_generated_request_gets_a_server_error(shop, tmp_path, version):
    program = environment("schemathesis", "4.32.5") / "schemathesis"
    ids = real_ids(shop)
    # Most values are real, so that requests get past the look-up. Deleting comes last, for the same reason.
    config = [f"dictionaries.{name}.values = {json.dumps(values)}" for name, values in ids.items()]
    for place in ("path", "body"):
        config += [f'parameters."{place}.{name}" = {{dictionary = "{name}", probability = 0.9}}' for name in ids]
    config.append('parameters."path.username" = "ada"')  # or it would find its own user, and delete it
    (tmp_path / "schemathesis.toml").write_text("\n".join(config))
    command = [
        program,
        "run",
        f"{shop.url}/api/{version}/openapi.json",
        "--url",
        shop.url,
        "--auth",
        f"admin:{PASSWORD}",
    ]
    command += ["--checks=not_a_server_error", "--phases=fuzzing", "--no-shrink", "--max-redirects=0"]
    command += [f"--max-examples={EXAMPLES}", f"--seed={SEED}", "--suppress-health-check=all"]
    for selection in ("--exclude-method=DELETE", "--include-method=DELETE"):
        done = subprocess.run([*command, selection], cwd=tmp_path, env={}, capture_output=True, text=True)
        print(done.stdout)
        assert done.returncode == 0, done.stderr
    changes = shop.get("/api/v2/eventLogs", params={"dag_id": "shop", "owner": "admin"}).raise_for_status().json()
    assert changes["total_entries"] > 0, "No request got as far as changing the DAG."


def real_ids(server):
    def first(path, field, key):
        return [server.get(f"/api/v2/{path}").json()[field][0][key]]

    server.site.run("shop", run_id="first")
    server.add_user("ada", "Viewer")
    for path, body in {
        "/api/v2/variables": {"key": "region", "value": "north"},
        "/api/v2/connections": {"connection_id": "db", "conn_type": "http", "password": "hunter22"},
        "/api/v2/pools": {"name": "gpu", "slots": 1},
        "/api/v2/backfills": {"dag_id": "daily", "from_date": "2024-01-01T00:00Z", "to_date": "2024-01-02T00:00Z"},
        "/api/v1/roles": {"name": "Auditor"},
    }.items():
        server.post(path, json=body).raise_for_status()
    return {
        "dag_id": ["shop"],
        "dag_run_id": ["first"],
        "task_id": ["extract", "double", "load"],
        "map_index": [-1, 0],
        "try_number": [1],
        "task_try_number": [1],
        "xcom_key": ["return_value"],
        "file_token": first("dags", "dags", "file_token"),
        "backfill_id": [1],
        "variable_key": ["region"],
        "connection_id": ["db"],
        "pool_name": ["gpu"],
        "uri": ["s3://shop/orders"],
        "dataset_uri": ["s3://shop/orders"],
        "asset_id": first("assets?uri_pattern=orders", "assets", "id"),
        "import_error_id": first("importErrors", "import_errors", "import_error_id"),
        "event_log_id": [1],
        "role_name": ["Auditor"],
    }
