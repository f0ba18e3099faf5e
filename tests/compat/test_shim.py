import os
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

import pytest

from tradewind.compat import shim
from tradewind.model.errors import ConflictError, NotFoundError


def packages(prefix):
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(prefix)}))


def files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def imported_with(folder):
    code = "from airflow.operators.bash import BashOperator; import airflow; print(BashOperator, airflow.DAG)"
    return subprocess.check_output(
        [sys.executable, "-c", code], env={**os.environ, "PYTHONPATH": str(folder)}, text=True
    )


def test_the_folder_gives_a_subprocess_airflows_names():
    assert imported_with(shim.FOLDER).count("<class 'tradewind.") == 2


def test_the_command_hands_its_arguments_and_exit_code_through(tmp_path):
    (tmp_path / "tradewind").mkdir()
    (tmp_path / "tradewind" / "__init__.py").touch()
    (tmp_path / "tradewind" / "cli.py").write_text("import sys\ndef main():\n    print(sys.argv)\n    return 3")
    command = shim.write_command(tmp_path / "a bin")
    done = subprocess.run([command, "dags", "$x y"], env={"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "['airflow', 'dags', '$x y']\n")


def test_installing_stands_in_for_the_distribution(tmp_path):
    shim.install(tmp_path)
    shim.install(tmp_path)
    [found] = distributions(path=[str(packages(tmp_path))])
    assert (found.name, found.version) == ("apache-airflow", "3.4.1")
    assert sorted(file.locate().resolve() for file in found.files) == files(tmp_path)
    assert "tradewind.sdk.dag.DAG" in imported_with(packages(tmp_path))


def test_uninstalling_leaves_the_files_of_providers(tmp_path):
    shim.install(tmp_path)
    provider = packages(tmp_path) / "airflow" / "providers" / "postgres.py"
    provider.parent.mkdir()
    provider.touch()
    shim.uninstall(tmp_path)
    assert files(tmp_path) == [provider]


@pytest.mark.parametrize("name", ["airflow/__init__.py", "apache_airflow-2.11.2.dist-info/INSTALLER"])
def test_a_real_airflow_is_neither_replaced_nor_removed(tmp_path, name):
    real = packages(tmp_path) / name
    real.parent.mkdir(parents=True)
    real.write_text("pip\n")
    with pytest.raises(ConflictError, match="A real Airflow"):
        shim.install(tmp_path)
    with pytest.raises(NotFoundError, match="not installed"):
        shim.uninstall(tmp_path)
    assert (files(tmp_path), real.read_text()) == ([real], "pip\n")
