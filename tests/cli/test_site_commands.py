import subprocess
import sys

import pytest

from tradewind.cli.app import tradewind


def test_help_loads_no_heavy_library():
    program = (
        "import sys; from tradewind.cli.app import tradewind; tradewind(['--help'], standalone_mode=False); "
        "print([name for name in ('sqlalchemy', 'rich', 'msgspec', 'pendulum') if name in sys.modules])"
    )
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "standalone" in printed
    assert printed.endswith("[]\n")


@pytest.mark.parametrize("name", tradewind.list_commands(None))
def test_every_listed_command_exists(name):
    assert tradewind.get_command(None, name).name == name


def test_mistakes_get_one_clear_message(refusal):
    assert "Did you mean 'dags'?" in refusal("dag", "list")
    assert "--daemon is not supported" in refusal("scheduler", "-D")
    assert "No such file or directory" in refusal("pools", "export", "/no/such/folder/pools.json")


def test_jobs_check_and_db_reset_follow_the_scheduler(site, refusal):
    assert "No alive jobs" in refusal("jobs", "check")
    site.start()
    site.wait(lambda: site.cli("jobs", "check", "--local", check=False).returncode == 0)
    assert "on that host" in refusal("jobs", "check", "--hostname", "elsewhere")
    assert "A scheduler is running" in refusal("db", "reset", "-y")


def test_db_reset_needs_a_yes_and_takes_the_logs(site, etl, refusal):
    site.cli("backfill", "etl", "-s", "2024-01-01")
    logs = site.store.settings.log_folder
    assert "Nothing was changed" in refusal("db", "reset")
    assert list(logs.rglob("*.1.log"))
    site.cli("db", "reset", "-y")
    assert not list(logs.rglob("*.1.log"))
    assert site.json("dags", "list-runs", "etl") == []


def test_config_shows_settings(site):
    assert site.cli("config", "get-value", "core", "max_active_runs_per_dag").stdout == "16\n"
    assert site.cli("config", "list", "--section", "sensors").stdout == "[sensors]\ndefault_timeout = 604800\n\n"


def test_what_a_plugin_prints_stays_out_of_the_json(site):
    folder = site.store.settings.plugins_folder
    folder.mkdir(exist_ok=True)
    source = "from airflow.plugins_manager import AirflowPlugin\nprint('hi')\n"
    source += "class Mine(AirflowPlugin): name, macros = 'p', [len]"
    (folder / "mine.py").write_text(source)
    assert [(row["name"], row["macros"]) for row in site.json("plugins")] == [("p", ["len"])]
