import os
import sys
import zipfile
from pathlib import Path

import pytest

from tradewind import task
from tradewind.compat import shim
from tradewind.operators.empty import EmptyOperator
from tradewind.operators.interpreters import ExternalPythonOperator, PythonVirtualenvOperator

pytestmark = pytest.mark.usefixtures("dag")

external = task.external_python(python=sys.executable)


def test_a_function_runs_elsewhere_with_its_arguments_and_plain_context(result):
    @task.external_python(
        python=sys.executable,
        string_args=["{x}", 2],
        params={"n": 1},
    )
    def remote(word: "NotThere", ds, logical_date, params, **rest):  # noqa: F821
        import os

        text = """a
    b"""
        day = logical_date.add(days=1).to_date_string()
        return [os.getpid(), word, ds, day, params, text, virtualenv_string_args, "ti" in rest]  # noqa: F821

    pid, *rest = result(remote("{{ ds_nodash }}"))
    assert pid != os.getpid()
    assert rest == ["20240305", "2024-03-05", "2024-03-06", {"n": 1}, "a\n    b", ["{x}", "2"], False]


def test_an_error_there_is_the_error_here_and_keeps_its_line(attempt, caplog):
    @external
    def remote():
        raise KeyError("boom")

    caplog.set_level("INFO")
    assert attempt(remote()).error.endswith("exited with code 1: KeyError: 'boom'")
    assert f'{__file__}", line {remote.function.__code__.co_firstlineno + 2}' in caplog.text


def test_asking_for_the_task_instance_says_what_to_do(attempt):
    @external
    def remote(ti):
        return ti

    assert "asks for 'ti'" in attempt(remote()).error


@pytest.mark.parametrize(("code", "state"), [(0, "success"), (7, "skipped"), (8, "failed")])
def test_the_exit_code_decides_the_state(attempt, code, state):
    def leave(code):
        raise SystemExit(code)

    options = {"python": sys.executable, "op_args": [code], "skip_on_exit_code": 7}
    assert attempt(ExternalPythonOperator(task_id="t", python_callable=leave, **options)).state == state


def test_the_shim_is_left_off_the_other_interpreters_path(result, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{shim.FOLDER}{os.pathsep}/mine")

    @task.external_python(python=sys.executable, env_vars={"EXTRA": "1"})
    async def remote():
        import os

        return [os.environ["PYTHONPATH"], os.environ["EXTRA"]]

    assert result(remote()) == ["/mine", "1"]


def test_a_branch_can_be_chosen_elsewhere(attempt):
    @task.branch_external_python(python=sys.executable)
    def pick():
        return "a"

    choice = pick()
    choice >> [EmptyOperator(task_id=name) for name in "ab"]
    assert attempt(choice).skips == ("b",)


def test_dill_carries_what_pickle_cannot(result):
    def apply(make):
        return make()(2)

    arguments = {"python": sys.executable, "serializer": "dill", "op_args": [lambda: lambda number: 3 * number]}
    assert result(ExternalPythonOperator(task_id="t", python_callable=apply, **arguments)) == 6


def test_a_lambda_is_refused():
    with pytest.raises(ValueError, match="plain `def`"):
        PythonVirtualenvOperator(task_id="t", python_callable=lambda: 1)


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """Arguments under which the package `tiny` can be installed, with no index."""
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    with zipfile.ZipFile(tmp_path / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")
    options = ["--no-cache-dir", "--find-links", str(tmp_path)]
    return {"index_urls": [], "pip_install_options": options, "system_site_packages": False}


def where_tiny_is(logical_date):
    import tiny

    return [tiny.__file__, type(logical_date).__module__]


@pytest.mark.parametrize(
    ("requirement", "cache", "kept"),
    [("tiny", False, False), ("tiny==1.*", False, False), ("tiny==1.0  # why", False, True), ("tiny", True, True)],
)
def test_an_environment_is_kept_only_if_it_is_pinned_or_has_a_cache(
    result, offline, tmp_path, requirement, cache, kept
):
    options = {"requirements": requirement, "venv_cache_path": tmp_path / "venvs" if cache else None, **offline}
    remote = task.virtualenv(where_tiny_is, **options)()
    file, date_module = result(remote)
    assert (Path(file).exists(), date_module) == (kept, "datetime")
    if kept:
        next(tmp_path.glob("*.whl")).unlink()
        assert result(remote)[0] == file


def test_a_failed_build_is_not_taken_for_a_finished_one(attempt, offline):
    remote = task.virtualenv(where_tiny_is, requirements=["absent==1.0"], **offline)()
    assert ["Could not install the requirements" in attempt(remote).error for _ in range(2)] == [True, True]
