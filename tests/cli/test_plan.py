"""`plan`, for one folder with every kind of change and fault."""

import json
import textwrap
from datetime import UTC, datetime

import pytest

from tests.site import PREAMBLE, Site
from tradewind.model.schedules import Interval
from tradewind.store import dags, secrets
from tradewind.store import site as site_row

pytestmark = pytest.mark.xdist_group("plan")

DEPLOYED = {
    "kept": "import shared\nwith DAG('kept', schedule=None):\n    [py(name) for name in shared.NAMES]",
    "moved": "dag = DAG('moved', schedule='@daily', start_date=START)",
    "gone": "dag = DAG('gone', schedule=None)",
    "broken": "dag = DAG('broken', schedule=None)",
}
PROPOSED = {
    "kept": DEPLOYED["kept"] + "\nVariable.set('touched', 'yes')",
    "moved": """
        from airflow.timetables.trigger import CronTriggerTimetable
        dag = DAG('moved', schedule=CronTriggerTimetable('0 6 * * *', timezone='UTC'), start_date=START,
            end_date=datetime(2024, 1, 11))
    """,
    "broken": "dag = DAG('broken', schedule=None, nonsense=1)",
    "twin": "dag = DAG('kept', schedule=None)",
    "cloud": "from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook",
    "backlog": """
        from airflow.timetables.base import DagRunInfo, Timetable
        class Weekly(Timetable):
            def next_dagrun_info(self, *, last_automated_data_interval, restriction):
                start = last_automated_data_interval.end if last_automated_data_interval else restriction.earliest
                return DagRunInfo.interval(start, start + timedelta(7)) if start <= restriction.latest else None
        daily = DAG('daily', schedule='@daily', start_date=START, end_date=datetime(2024, 1, 31))
        minutely = DAG('minutely', schedule=timedelta(minutes=1), start_date=START, end_date=datetime(2024, 1, 31))
        custom = DAG('custom', schedule=Weekly(), start_date=START, end_date=datetime(2024, 1, 31))
    """,
    "needs": """
        import shlex
        from airflow.models.param import Param
        from airflow.providers.http.operators.http import HttpOperator
        from airflow.providers.ssh.operators.ssh import SSHOperator
        if False:
            from airflow.providers.oracle.hooks.oracle import OracleHook
        def hooks():
            S3Hook(aws_conn_id=None), HttpHook('POST'), PostgresHook('ware-house'), my.SqlHook(sql_conn_id='lake')
        def later():
            from airflow.providers.mongo.hooks.mongo import MongoHook
            return Variable.get('in_code'), Variable.get('optional', default_var=1)
        params = {'name': 'a', 'size': Param(1, type='integer')}
        with DAG('needs', schedule=None, params=params, user_defined_filters={'quote': shlex.quote}):
            HttpOperator(task_id='call', http_conn_id='crm')
            SSHOperator(task_id='ssh', ssh_conn_id='crm', command='ls {{ dag_run.conf.path }}')
            py('pooled', later, pool='absent')
            py('greedy', pool_slots=9999)
            for name, command in {
                'vars': '{{ var.value.one }} {{ var.json.two.x }} {{ conn.db.host }} {{ var.value.from_env }}',
                'typo': 'echo {{ dss }}',
                'syntax': 'echo {{ ds',
                'script': 'missing.sh',
                'conf': 'echo "{{ dag_run.conf["name"] }}"',
                'conf_get': 'echo {{ dag_run.conf.get("name", "x") }}',
                'param': 'echo {{ params.name }}',
                'quoted': 'echo {{ dag_run.conf["name"] | quote }} {{ params.size }} {{ dag_run.conf.n | int }}',
                'xcom': '{{ ti.xcom_pull("call")["rows"][0].id + 1 }} {{ ds }}',
                'default': '{{ var.value.get("three", 3) }} {{ macros.ds_add(ds, 1) }} {{ prev_ds }}',
            }.items():
                BashOperator(task_id=name, bash_command=command)
            BashOperator(task_id='env', bash_command='echo "$N"', env={'N': '{{ dag_run.conf["name"] }}'})
            BashOperator.partial(task_id='mapped').expand(bash_command=['echo {{ ds }}', 'echo {{ nope }}'])
    """,
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("plan") / "home", AIRFLOW_VAR_FROM_ENV="1") as site:
        for name, source in DEPLOYED.items():
            site.dag(name, source)
        site.write("shared.py", "NAMES = ['a', 'b']")
        site.on_empty_site = site.cli("plan").stdout
        site.cli("dags", "list")
        site.do(dags.set_last, "moved", Interval(datetime(2024, 1, 4, tzinfo=UTC), datetime(2024, 1, 5, tzinfo=UTC)))
        yield site


@pytest.fixture(scope="module")
def findings(site):
    folder = site.home / "proposed"
    folder.mkdir()
    (folder / "shared.py").write_text("NAMES = ['b', 'c']")
    for name, source in PROPOSED.items():
        (folder / f"{name}.py").write_text(PREAMBLE + textwrap.dedent(source))
    before = site.read(site_row.get)
    done = site.cli("plan", folder, "-o", "json", check=False)
    assert done.returncode == 1, done.stderr
    assert site.read(site_row.get) == before
    found = json.loads(done.stdout)["findings"]
    return lambda kind: [each for each in found if each["kind"] == kind]


def test_an_empty_site_gains_every_dag_and_a_loaded_one_nothing(site):
    assert "4 DAGs in 4 files: 0 errors, 1 warning, 4 changes." in site.on_empty_site
    assert "0 errors, 0 warnings, 0 changes" in site.cli("plan", "--strict").stdout


def test_a_warning_fails_only_a_strict_plan_and_a_failing_timetable_any(site, tmp_path):
    assert [site.cli("plan", tmp_path, *flags, check=False).returncode for flags in ([], ["--strict"])] == [0, 1]
    source = textwrap.dedent(PROPOSED["backlog"]).replace("timedelta(7)", "1 / 0")
    (tmp_path / "backlog.py").write_text(PREAMBLE + source)
    done = site.cli("plan", tmp_path, check=False)
    assert (done.returncode, "Its timetable fails" in done.stdout, "ZeroDivision" in done.stdout) == (1, True, True)


def test_dags_and_tasks_are_compared_using_the_new_folders_modules(findings):
    assert [each["dag_id"] for each in findings("dag_removed")] == ["gone"]
    assert {each["dag_id"] for each in findings("dag_added")} == {"daily", "minutely", "custom", "needs"}
    assert [each["facts"]["tasks"] for each in findings("tasks_added") + findings("tasks_removed")] == [["c"], ["a"]]


def test_files_that_share_a_process_do_not_affect_each_other(site):
    folder = site.home / "many"
    (folder / "private").mkdir(parents=True)
    (folder / "private" / "secret.py").write_text("take = iter(range(9)).__next__")
    (folder / "names.py").write_text("take = iter(['only']).__next__")
    odd = {
        1: f"sys.path.append({str(folder / 'private')!r}); import secret",
        2: "import secret",
        4: "import json; json.flag = 1",
        5: "import json; json.flag",
        7: "from private import secret; secret.take()",
        8: "from private import secret; dag = DAG(f'seen{secret.take()}', schedule=None)",
        10: "os.chdir(NOTES.parent)",
        11: "open('many/names.py').close()",
        15: "sys.exit()",
        22: "os.kill(os.getpid(), signal.SIGKILL)",
    }
    for number in range(40):
        source = f"import names\n{odd.get(number, '')}\nwith DAG('d{number}', schedule=None): py(names.take())"
        (folder / f"{number:02}.py").write_text(PREAMBLE + source)
    plan = json.loads(site.cli("plan", folder, "-o", "json", check=False).stdout)
    failed = [each["file"] for each in plan["findings"] if each["level"] == "error"]
    assert failed == ["02.py", "05.py", "11.py", "15.py", "22.py"]
    assert plan["dags"] == 36
    assert "seen0" in {each["dag_id"] for each in plan["findings"]}


def test_load_errors_name_their_files(findings):
    assert [each["file"] for each in findings("load")] == ["broken.py", "twin.py"]


def test_a_file_that_sets_a_variable_leaves_the_site_alone(site, findings):
    assert site.read(secrets.get_variable, "touched") is None


def test_a_schedule_change_shows_the_next_ds_before_and_after(findings):
    (change,) = findings("schedule")
    assert (
        "was ds 2024-01-05 at 2024-01-06T00:00+00:00, and becomes ds 2024-01-05 at 2024-01-05T06:00" in change["text"]
    )


def test_catchup_runs_are_counted(findings):
    counts = {each["dag_id"]: (each["facts"]["runs"], each["facts"]["exact"]) for each in findings("catchup")}
    assert counts == {"daily": (31, True), "custom": (5, True), "moved": (6, True), "minutely": (43201, False)}


def test_all_that_is_missing_is_found_at_once(findings):
    names = {kind: {each["facts"]["name"] for each in findings(kind)} for kind in ("variable", "connection", "pool")}
    assert names.pop("connection") == {"crm", "db", "ware-house", "lake"}
    assert names == {"variable": {"one", "two", "in_code"}, "pool": {"absent", "default_pool"}}
    assert [each["text"].split()[-1] for each in findings("provider")] == ["snowflake", "mongo"]


def test_only_templates_that_no_run_could_render_are_errors(findings):
    assert {each["task_id"] for each in findings("template")} == {"typo", "syntax", "script", "mapped"}


def test_only_conf_that_reaches_a_shell_unquoted_is_reported(findings):
    assert {each["task_id"] for each in findings("shell")} == {"conf", "conf_get", "param", "ssh"}
