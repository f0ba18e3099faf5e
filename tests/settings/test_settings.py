import os
import sys
from datetime import timedelta

import pytest

from tradewind.settings import AirflowConfigException, Settings


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AIRFLOW_", "TRADEWIND_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    return tmp_path


@pytest.fixture
def site(home):
    def load(text="", name="airflow.cfg"):
        (home / name).write_bytes(text.encode())
        return Settings.load()

    return load


def test_the_home_is_the_first_of_four_places(home, monkeypatch):
    monkeypatch.setenv("TRADEWIND_HOME", "~/own")
    assert Settings.load().home == home / "own"
    monkeypatch.delenv("TRADEWIND_HOME")
    assert Settings.load().home == home
    monkeypatch.delenv("AIRFLOW_HOME")
    assert Settings.load().home == home / "tradewind"
    (home / "airflow").mkdir()
    assert Settings.load().home == home / "airflow"


def test_the_environment_beats_files_and_tradewinds_names_beat_airflows(site, monkeypatch):
    assert site("[core]\nparallelism = 1\nmax_map_length = 7").parallelism == 1
    layered = site("[core]\nparallelism = 2", "tradewind.cfg")
    assert (layered.parallelism, layered.max_map_length) == (2, 7)
    monkeypatch.setenv("AIRFLOW__CORE__PARALLELISM", "3")
    assert Settings.load().parallelism == 3
    monkeypatch.setenv("TRADEWIND__CORE__PARALLELISM", "4")
    assert Settings.load().parallelism == 4


def test_airflow_config_names_a_file_that_must_exist(home, monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONFIG", str(home / "other.cfg"))
    with pytest.raises(AirflowConfigException, match=r"AIRFLOW_CONFIG names .*other\.cfg"):
        Settings.load()
    (home / "other.cfg").write_text("[core]\nparallelism = 5")
    assert Settings.load().parallelism == 5


def test_old_and_new_names_are_one_setting(site):
    conf = site(
        "[core]\ndag_concurrency = 3\nsql_alchemy_conn = postgresql://db/x\n[dag_processor]\nrefresh_interval=9"
    )
    assert conf.getint("core", "max_active_tasks_per_dag") == 3
    assert conf.database_url == "postgresql://db/x"
    assert conf.getint("scheduler", "dag_dir_list_interval") == conf.rescan_interval == 9


def test_a_file_as_people_save_and_type_it_reads_as_a_clean_one(site, home):
    conf = site(
        '\ufeff[Core]\r\nParallelism = 8  # few\r\ndags_folder = "~/my dags"\r\nexecutor = localexecutor\r\n'
        "default_timezone = europe/paris\r\nload_examples = TRUE\r\nplugins_folder = extras\r\n"
    )
    assert (conf.parallelism, conf.executor, conf.load_examples) == (8, "LocalExecutor", True)
    assert (conf.dags_folder, conf.plugins_folder) == (home / "my dags", home / "extras")
    assert conf.default_timezone == "Europe/Paris"


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("{AIRFLOW_HOME}/x", "HOME/x"),
        ("${TRADEWIND_HOME}/x", "HOME/x"),
        ("$ZONE-a", "eu-a"),
        ("5%%", "5%"),
        ("p%40s", "p%40s"),
    ],
)
def test_values_are_expanded(site, home, monkeypatch, written, read):
    monkeypatch.setenv("ZONE", "eu")
    assert site(f"[mine]\nvalue = {written}").get("mine", "value") == read.replace("HOME", str(home))


def test_a_command_gives_a_value_in_place_of_a_generated_or_blank_one(site, home):
    conf = site(
        f"[database]\nsql_alchemy_conn = sqlite:///{home}/airflow.db\nsql_alchemy_conn_cmd = echo 'mysql://db/a;b'\n"
        "[core]\nfernet_key =\nfernet_key_cmd = echo key\n[mine]\nstart_cmd = false"
    )
    assert (conf.database_url, conf.fernet_key) == ("mysql://db/a;b", "key")
    assert not conf.has_option("mine", "start")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[core]\nparallelism = many", r"\[core\] parallelism in .*airflow.cfg is 'many'; it must be a whole number"),
        ("[core]\nparallelism = -1", "0 or more"),
        ("[core]\ndags_are_paused_at_creation = maybe", "True or False"),
        ("[core]\ndefault_timezone = Mars/Olympus", "Europe/Paris"),
        ("[core]\nairflow_dialect = 4", "2 or 3"),
        ("[core]\nfernet_key_cmd = false", "fernet_key_cmd in .*airflow.cfg exited with status 1"),
        ("[core]\nfernet_key_cmd = /no/such/program", "could not be run"),
        ("[core]\nfernet_key_secret = path", "Set fernet_key_cmd"),
        ("[core]\na = 1\na = 2", r"airflow.cfg.*line +3"),
        ("parallelism = 1", "no section headers"),
    ],
)
def test_an_error_names_the_file_the_key_and_the_cause(site, text, message):
    with pytest.raises(AirflowConfigException, match=message):
        site(text).check()


def generated(home):
    return f"""
[core]
fernet_key =
internal_api_secret_key = c29tZXRoaW5nIHJhbmRvbQ==
xcom_backend = airflow.models.xcom.BaseXCom
task_runner = StandardTaskRunner
[database]
sql_alchemy_conn = sqlite:///{home}/airflow.db
[logging]
base_log_folder = {home}/logs
log_format = [%%(asctime)s] {{%%(filename)s:%%(lineno)d}} %%(levelname)s - %%(message)s
[scheduler]
child_process_log_directory = /another/home/logs/scheduler
"""


def test_a_generated_file_leaves_airflows_database_and_logs_alone(site, home):
    conf = site(generated(home))
    assert conf.database_url == f"sqlite:///{conf.state_folder}/tradewind.db"
    assert conf.log_folder == home / "logs/tradewind"
    assert (conf.fernet_key, conf.get("core", "xcom_backend")) == (None, "")


def test_only_changes_that_have_no_effect_are_reported(site, home, monkeypatch):
    assert site(generated(home)).ignored() == []
    monkeypatch.setenv("AIRFLOW__CORE__PARALELISM", "4")
    monkeypatch.setenv("AIRFLOW__core__parallelism", "4")
    conf = site(generated(home) + "max_tis_per_query = 512\ncatchup_by_default = False\n[mine]\nkey = 1")
    assert list(map(str, conf.ignored())) == [
        "[core] paralelism in AIRFLOW__CORE__PARALELISM (did you mean [core] parallelism?)",
        "[core] parallelism in AIRFLOW__core__parallelism (the name must be in upper case)",
        f"[scheduler] max_tis_per_query in {home}/airflow.cfg",
    ]


def test_the_dialect_decides_what_no_one_has_set(site):
    assert site().getboolean("scheduler", "catchup_by_default", fallback=None) is None
    assert site().ignore_syntax == "regexp"
    assert site("[core]\nairflow_dialect = 3").ignore_syntax == "glob"


def test_tasks_can_read_any_section(site, monkeypatch):
    conf = site('[mine]\nrows = 5\nnames = a, b\nwait = 90\nspec = {"a": 1}\ncodec = json.loads')
    monkeypatch.setenv("AIRFLOW__MINE__ON", "true")
    assert conf.getsection("mine").items() >= {"rows": 5, "on": True}.items()
    assert conf.getlist("mine", "names") == ["a", "b"]
    assert conf.gettimedelta("mine", "wait") == timedelta(seconds=90)
    assert conf.getjson("mine", "spec") == {"a": 1}
    assert conf.getimport("mine", "codec")("1") == 1
    assert conf.getint("smtp", "smtp_port") == 25
    assert conf.get("mine", "absent", fallback=None) is None
    with pytest.raises(AirflowConfigException, match="TRADEWIND__MINE__ABSENT"):
        conf.get("mine", "absent")


def test_set_changes_typed_values_too(site):
    conf = site()
    assert conf.parallelism == 32
    conf.set("core", "parallelism", "0")
    assert conf.parallelism == sys.maxsize


def test_listings_hide_secrets_unless_asked(site):
    conf = site("[core]\nsql_alchemy_conn = mysql://u:pw@db/x")
    assert "pw@" not in str(conf.as_dict())
    assert conf.as_dict(display_sensitive=True)["database"]["sql_alchemy_conn"] == "mysql://u:pw@db/x"


def test_the_default_config_shows_true_defaults_and_replaces_nothing(home):
    before = Settings.load().as_dict(display_sensitive=True)
    path = Settings.load().write_default_config()
    lines = path.read_text().splitlines()
    path.write_text("\n".join(line.removeprefix("# ") if " = " in line else line for line in lines))
    assert Settings.load().is_set("core", "parallelism")
    assert Settings.load().as_dict(display_sensitive=True) == before
    assert Settings.load().write_default_config() is None
