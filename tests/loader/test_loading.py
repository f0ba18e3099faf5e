"""The stored DAGs follow the folder, and one file's fault is that file's alone."""

import shutil

import pytest

from tradewind.model.records import VariableRecord
from tradewind.store import dags, secrets


def simple(dag_id="d", task_ids="['a']"):
    return f"with DAG('{dag_id}', schedule=None): [py(name) for name in {task_ids}]\n"


def task_ids(site, dag_id="d"):
    return [task.task_id for task in site.loaded(dag_id).spec.tasks]


def test_new_changed_and_deleted_files_are_picked_up(site):
    site.configure(dag_processor__refresh_interval=3600, core__dags_are_paused_at_creation=False)
    site.start()
    site.wait(lambda: "Scheduling" in site.output())
    path = site.dag("sub folder/é", simple())
    run = site.run("d")
    site.dag("sub folder/é", simple(task_ids="'ab'"))
    site.wait(lambda: task_ids(site) == ["a", "b"])
    assert site.loaded("d").version == 2
    assert site.read(dags.source_at, "d", 1).endswith(simple())
    path.unlink()
    site.wait(lambda: not site.loaded("d").present)
    assert site.states(run) == {"a": "success"}


def test_new_dags_start_paused(site):
    site.write("d.py", "from airflow import DAG\nd = DAG('d')\ne = DAG('e', is_paused_upon_creation=False)")
    site.start()
    assert (site.loaded("d").paused, site.loaded("e").paused) == (True, False)


@pytest.mark.parametrize("folder", ["dags", "plugins", "config"])
def test_a_change_to_a_local_module_reloads_the_files_that_import_it(site, folder):
    site.configure(dag_processor__refresh_interval=3600, dag_processor__min_file_process_interval=3600)
    (site.home / folder).mkdir(exist_ok=True)
    site.dag("d", "from names import NAMES\n" + simple(task_ids="NAMES"))
    site.start()
    assert "names" in site.wait(site.errors)["d.py"].message
    (site.home / folder / "names.py").write_text("NAMES = 'a'")
    site.wait(lambda: site.read(dags.get, "d"))
    (site.home / folder / "names.py").write_text("NAMES = 'b'")
    site.wait(lambda: task_ids(site) == ["b"])


@pytest.mark.parametrize("scheduling", [True, False])
def test_a_change_to_a_variable_reloads_the_files_that_read_it(site, scheduling):
    site.configure(dag_processor__min_file_process_interval=3600)
    site.dag("d", simple(task_ids="Variable.get('names', 'a')"))
    if scheduling:
        site.start()
        site.loaded("d")
    assert site.cli("tasks", "list", "d").stdout.split() == ["a"]
    site.do(secrets.put_variable, VariableRecord("names", "xy"))
    site.wait(lambda: site.cli("tasks", "list", "d").stdout.split() == ["x", "y"])


def test_a_broken_file_gives_its_line_and_cause_and_harms_no_other(site):
    broken = {
        "syntax": ("def f(:", "SyntaxError"),
        "raises": ("1 / 0", "ZeroDivisionError"),
        "cron": ("DAG('x', start_date=datetime(2024, 1, 1), schedule='0 0 30 2 *')", "0 0 30 2 *"),
        "argument": ("DAG('x', colour='red')", "colour"),
        "hangs": ("time.sleep(600)", "dagbag_import_timeout"),
        "exits": ("sys.exit(0)", "exited"),
        "quits": ("os._exit(1)", "exited"),
    }
    imports = "import os, signal, sys, time\nfrom datetime import datetime\nfrom airflow import DAG\n"
    for name, (line, _) in broken.items():
        site.write(f"{name}.py", imports + line)
    site.write("deaf.py", imports + "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); time.sleep(600)")
    site.write("crashes.py", imports + "import ctypes; ctypes.string_at(0)")
    (site.dags / "wide.py").write_text(imports, "utf-16")
    site.configure(core__dagbag_import_timeout=3)
    site.dag("healthy", simple())
    scheduler = site.start()
    assert site.run("d").state == "success"
    errors = site.wait(lambda: len(errors := site.errors()) == len(broken) + 3 and errors)
    for name, (_, cause) in broken.items():
        assert (errors[f"{name}.py"].line, cause in errors[f"{name}.py"].message) == (4, True), errors[f"{name}.py"]
    assert "dagbag_import_timeout" in errors["deaf.py"].message
    assert "SIGSEGV" in errors["crashes.py"].message and 'crashes.py", line 4' in errors["crashes.py"].trace
    assert "UTF-8" in errors["wide.py"].message
    site.stop(scheduler)
    assert site.processes() == []


def test_while_its_file_is_broken_a_run_waits_and_uses_up_no_try(site):
    source = "with DAG('d', schedule=None): py('a', lambda: note('started') or wait_for('go')) >> py('b')\n"
    site.dag("d", source)
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("started"))
    site.dag("d", source + "1 / 0")
    site.signal("go")
    site.wait(lambda: site.errors() and site.states(run) == {"a": "success", "b": "scheduled"})
    assert "does not load" in site.cli("tasks", "failed-deps", "d", "b", run.run_id).stdout
    site.dag("d", source)
    assert site.finished(run).state == "success"
    assert site.tasks(run)["b"].try_number == 1
    assert site.loaded("d").version == 1


def test_two_files_with_one_dag_id_have_a_stable_winner(site):
    winner = site.dag("m", simple())
    scheduler = site.start()
    run = site.run("d")
    other = site.dag("a", simple(task_ids="'b'") + simple("unrelated"))
    message = site.wait(site.errors)["a.py"].message
    assert str(winner) in message and str(other) in message
    assert site.run("unrelated").state == "success"
    site.stop(scheduler)
    site.start()
    site.cli("dags", "reserialize")
    assert site.loaded("d").path == str(winner)
    winner.unlink()
    site.wait(lambda: not site.errors() and task_ids(site) == ["b"])
    renamed = other.rename(site.dags / "z.py")
    site.wait(lambda: site.loaded("d").path == str(renamed) and site.loaded("d").present)
    assert not site.errors()
    assert site.runs("d") == [run]


def test_values_that_move_with_the_clock_make_no_new_version(site):
    site.configure(dag_processor__min_file_process_interval=0)
    site.dag(
        "d",
        """
        note("evaluated")
        now = datetime.now()
        with DAG("d", start_date=now, schedule="@daily", params={"at": str(now)}, doc_md=str(now)):
            py("a", lambda: now, op_args=[now], start_date=now + timedelta(1), doc_md=str(now))
        """,
    )
    site.start()
    first = site.loaded("d")
    site.wait(lambda: len(site.notes("evaluated")) > 3)
    assert site.loaded("d").version == 1
    assert site.loaded("d").spec.window.earliest > first.spec.window.earliest


def test_ignored_files_and_files_without_dags_are_not_run(site):
    site.dag("d", simple())
    site.dag("drafts/e", "note('ran')")
    site.write("script.py", f"open({str(site.home / 'notes' / 'ran')!r}, 'w').write('script')")
    (site.dags / ".airflowignore").write_bytes(b"\xef\xbb\xbfdrafts\r\n# comment\r\n\r\n")
    assert [each["dag_id"] for each in site.json("dags", "list")] == ["d"]
    assert site.notes("ran") == []


def test_a_folder_that_vanishes_or_is_swapped_by_a_link_is_followed(site):
    site.configure(dag_processor__refresh_interval=3600)
    site.dag("d", simple())
    for name in ("one", "two"):
        shutil.copytree(site.dags, site.home / name)
    (site.home / "two" / "d.py").write_text((site.dags / "d.py").read_text().replace("['a']", "['b']"))
    site.start()
    site.loaded("d")
    shutil.rmtree(site.dags)
    site.wait(lambda: not site.loaded("d").present)
    site.dags.symlink_to("one")
    assert site.wait(lambda: site.loaded("d").present) and site.run("d").state == "success"
    (site.home / "link").symlink_to("two")
    (site.home / "link").replace(site.dags)
    site.wait(lambda: task_ids(site) == ["b"])
