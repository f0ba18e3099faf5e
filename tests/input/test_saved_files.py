"""Each kind of file, as people and their editors save it."""

import json
import zipfile
from unicodedata import normalize

import pytest

from tests.site import Site
from tradewind import settings
from tradewind.model.errors import UserError
from tradewind.model.records import ConnectionRecord, VariableRecord
from tradewind.sdk.dagfile import evaluate
from tradewind.sdk.discovery import dag_files
from tradewind.sdk.secret_files import read_connections, read_variables
from tradewind.store import pools, secrets

SAVED = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last line end": lambda text: text.rstrip().encode(),
    "blank lines around": lambda text: f"\n\n{text}\n \n".encode(),
}
saved = pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)

DAG_FILE = '''\
from airflow import DAG
from airflow.operators.bash import BashOperator
with DAG("d", schedule=None):
    BashOperator(task_id="a", bash_command="""set -e
echo Zoë""")
'''
VARIABLES = {
    "v.json": '{\n"city": "Zürich",\n"limit": 5\n}\n',
    "v.yaml": "city: Zürich\nlimit: 5\n",
    "v.env": "city=Zürich\nlimit=5\n",
}
CONNECTIONS = {
    "c.json": '{"db":\n{"conn_type": "PostgreSQL", "host": "h", "password": "0é #", "port": 5432.0, "login": "me"}}\n',
    "c.yaml": "db:\n  conn_type: Postgres\n  host: h\n  password: '0é #'\n  port: 5432\n  login: me\n",
    "c.env": "db=POSTGRES://me:0é%20%23@h:5432\n",
}
CONFIG = '[Core]\nDAGS_FOLDER = mes tâches\nparallelism: 7\n[logging]\nlogging_level = "warning"  # quieter\n'


def put(folder, name, data):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_bytes(data)
    return folder / name


@saved
def test_a_dag_file(home, save):
    (dag,) = evaluate(str(put(home / "dags", "tâche du jour.py", save(DAG_FILE)))).values()
    assert dag.get_task("a").bash_command == "set -e\necho Zoë"


@saved
def test_a_configuration_file(home, save):
    put(home, "airflow.cfg", save(CONFIG))
    site = settings.Settings.load()
    assert (site.dags_folder, site.parallelism, site.logging_level) == (home / "mes tâches", 7, "WARNING")


@saved
@pytest.mark.parametrize("syntax", ["regexp", "glob"])
def test_an_ignore_file(home, save, syntax):
    settings.current().set("core", "dag_ignore_file_syntax", syntax)
    for name in ("essai été.py", normalize("NFD", "passé/a.py"), "crème.py", "kept.py"):
        put(home / "dags", name, b"")
    put(home / "dags", ".AirflowIgnore", save(f"essai été.py\npassé  # done\n{normalize('NFD', 'crème.py')}\n"))
    assert [path.name for path in dag_files(home / "dags")] == ["kept.py"]


@saved
@pytest.mark.parametrize("name", VARIABLES)
def test_a_file_of_variables(home, save, name):
    path = put(home, f"Mes clés {name.upper()}", save(VARIABLES[name]))
    assert read_variables(path) == [VariableRecord("city", "Zürich"), VariableRecord("limit", "5")]


@saved
@pytest.mark.parametrize("name", CONNECTIONS)
def test_a_file_of_connections(home, save, name):
    (found,) = read_connections(put(home, name, save(CONNECTIONS[name])))
    assert (found.conn_id, found.conn_type, found.password, found.port) == ("db", "postgres", "0é #", 5432)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text", "read"),
    [
        ("airflow.cfg", CONFIG, lambda path: settings.Settings.load()),
        (".airflowignore", "été", lambda path: list(dag_files(path.parent))),
        *((name, text, read_variables) for name, text in VARIABLES.items()),
        *((name, text, read_connections) for name, text in CONNECTIONS.items()),
    ],
    ids=lambda each: each if isinstance(each, str) and len(each) < 15 else "",
)
def test_a_file_in_another_encoding_is_named_with_the_remedy(home, name, text, read, encoding):
    with pytest.raises(UserError, match=f"{name} is not UTF-8 text.* Save it as UTF-8"):
        read(put(home, name, text.encode(encoding)))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("v.json", "", "it is empty"),
        ("v.json", '{"a": 1,}', "line 1 column 9"),
        ("v.yaml", "a: 1\nday: {{ ds }}", "line 2 has braces or brackets that need quotes"),
        ("v.yaml", "a:\n  <<: 1", "line 2 must have a mapping"),
        ("v.yaml", "a: &a [*a]", "refers to itself"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(home, name, text, cause):
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read_variables(put(home, name, text.encode()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[logging]\nlogging_level = loud", "logging_level in .*airflow.cfg is 'loud'"),
        ("[core]\ndags_folder = ~dags", "dags_folder in .*airflow.cfg is '~dags', but there is no such user"),
        ("[core]\ndags_folder = dags\0", "airflow.cfg: it holds a NUL"),
        ("[core]\nparallelism = 1\nparallelism = 2", r"airflow.cfg.*line +3.*'parallelism'"),
    ],
)
def test_a_mistake_in_the_configuration_stops_the_start(home, text, message):
    put(home, "airflow.cfg", text.encode())
    with pytest.raises(UserError, match=message):
        settings.Settings.load().check()


def test_a_site_saved_on_windows_runs(tmp_path):
    windows = SAVED["bom and crlf"]
    with Site(tmp_path / "mes données") as site:
        put(site.home, "airflow.cfg", windows(CONFIG))
        folder = site.home / "mes tâches"
        put(folder, "Tâche du jour.PY", windows(DAG_FILE))
        with zipfile.ZipFile(folder / "LOT.ZIP", "w") as archive:
            archive.writestr("ZIPPED.PY", windows(DAG_FILE.replace('"d"', '"zipped"')))
        site.configure(core__dags_are_paused_at_creation=False)
        site.start()
        assert [site.xcom(site.run(dag_id), "a") for dag_id in ("d", "zipped")] == ["Zoë", "Zoë"]


# In the forms that Airflow 2.11 and 3.4 export these values.
EXTRA = '{"sslmode": "require", "n": {"a": 1}}'
FIELDS = {"conn_type": "postgres", "login": "zoë", "password": "p@ss #w=é", "host": "h", "port": 5432, "schema": "s"}
EXPORTS = {
    "c.json": json.dumps({"odd": FIELDS | {"description": None, "extra": EXTRA}}, indent=2),
    "c.yaml": f"odd:\n  conn_type: postgres\n  description: null\n  extra: '{EXTRA}'\n  host: h\n"
    '  login: "zo\\xEB"\n  password: "p@ss #w=\\xE9"\n  port: 5432\n  schema: s\n',
    "json.env": f"odd={json.dumps(FIELDS | {'extra': EXTRA})}\n",
    "uri.env": "odd=postgres://zo%C3%AB:p%40ss%20%23w%3D%C3%A9@h:5432/s"
    "?__extra__=%7B%22sslmode%22%3A+%22require%22%2C+%22n%22%3A+%7B%22a%22%3A+1%7D%7D\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_airflows_exports_of_connections(home, name):
    (found,) = read_connections(put(home, name, EXPORTS[name].encode()))
    assert found.to_record() == ConnectionRecord(conn_id="odd", extra=EXTRA, **FIELDS)


def test_airflows_exports_of_variables(home):
    exported = {"a": {"description": "Why", "value": "x"}, "b": {"description": None, "value": {"value": 1}}}
    exported |= {"c": "007", "d": None, "e": True, "f": {"value": 1}}
    wrapped = '{\n  "value": 1\n}'
    found = read_variables(put(home, "v.json", json.dumps(exported).encode()))
    assert [each.value for each in found] == ["x", wrapped, "007", "null", "true", wrapped]
    assert [each.description for each in found] == ["Why", *[None] * 5]


def test_pools_are_imported_from_an_export_saved_on_windows(site):
    exported = {"café": {"description": "Été", "include_deferred": True, "slots": 3}}
    text = json.dumps(exported, indent=4, ensure_ascii=False)
    site.cli("pools", "import", put(site.home, "Mes pools.JSON", SAVED["bom and crlf"](text)))
    pool = site.read(pools.get, "café")
    assert (pool.slots, pool.description, pool.include_deferred) == (3, "Été", True)


def test_an_import_of_connections_that_fails_at_its_last_entry_stores_none(site):
    entries = {"good": "http://host", "x" * 251: "http://host"}
    done = site.cli("connections", "import", put(site.home, "c.json", json.dumps(entries).encode()), check=False)
    assert (done.returncode, "cannot be the id of a Connection" in done.stderr) == (1, True)
    assert not site.read(secrets.has_connection, "good")
