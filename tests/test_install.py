"""The wheel, built from the source distribution and installed in an environment outside the checkout."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest
from uv import find_uv_bin

pytestmark = pytest.mark.xdist_group("install")

ROOT = Path(__file__).parents[1]


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    build = [sys.executable, "-m", "hatchling", "build", "--directory", folder, "--target"]
    call(*build, "sdist", cwd=ROOT)
    call("tar", "xf", *folder.glob("*.tar.gz"), cwd=folder)
    call(*build, "wheel", cwd=next(folder.glob("*/pyproject.toml")).parent)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    """It borrows this environment's libraries, so that the test downloads nothing."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    call(find_uv_bin(), "pip", "install", "--offline", "--no-cache", "--no-deps", "--python", folder, wheel)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    return folder


def test_the_wheel_holds_every_file_of_the_package_and_no_other_package(wheel):
    def files(folder, prefix):
        paths = (path for path in folder.rglob("[!.]*") if path.is_file() and "__pycache__" not in path.parts)
        return {f"{prefix}/{path.relative_to(folder)}" for path in paths}

    with ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == files(ROOT / "src/tradewind", "tradewind") | files(ROOT / "examples", "tradewind/examples")
    assert packed >= {
        "tradewind/compat/shim/path/airflow/__init__.py",
        "tradewind/compat/table.txt",
        "tradewind/examples/data/orders.csv",
        "tradewind/py.typed",
        "tradewind/settings/airflow_defaults.json",
        "tradewind/store/migrations/env.py",
    }


def test_installing_adds_no_airflow_command(environment):
    assert (environment / "bin/tradewind").exists()
    assert not (environment / "bin/airflow").exists()


def test_the_installed_command_schedules_dags_and_the_examples(environment, site):
    site.configure(core__load_examples=True)
    site.write(
        "installed.py",
        """
        from airflow import DAG
        from airflow.operators.bash import BashOperator
        from airflow.operators.python import PythonOperator
        import tradewind

        with DAG("installed", schedule=None, is_paused_upon_creation=False):
            PythonOperator(task_id="package", python_callable=lambda: tradewind.__file__)
            BashOperator(task_id="shim", bash_command="airflow pools list --output plain | grep -o default_pool")
        """,
    )
    command, outside = environment / "bin/tradewind", {"env": site.env, "cwd": site.home}
    with (site.home / "output").open("w") as output:
        site.schedulers.append(subprocess.Popen([command, "standalone"], stdout=output, stderr=output, **outside))
    run = site.run("installed")
    assert Path(site.xcom(run, "package")).is_relative_to(environment)
    assert site.xcom(run, "shim") == "default_pool"

    site.loaded("example_orders")
    call(command, "dags", "unpause", "example_orders", **outside)
    assert site.finished(site.wait(lambda: site.runs("example_orders"))[0]).state == "success"
