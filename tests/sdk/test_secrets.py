import json
import os

import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from tradewind import settings
from tradewind.model.masking import Masker
from tradewind.model.records import ConnectionRecord, VariableRecord
from tradewind.model.requests import DeleteVariable, GetConnection, GetVariable, SetVariable
from tradewind.sdk import site
from tradewind.sdk.connection import Connection, InvalidConnection
from tradewind.sdk.exceptions import AirflowNotFoundException, AirflowRuntimeError
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.secret_files import InvalidFile, read_connections, read_variables
from tradewind.sdk.secrets import redact
from tradewind.sdk.variable import SdkVariable, Variable


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """The site's Variables and Connections, by name."""
    values = {}

    def serve(request):
        match request:
            case GetVariable(key) | GetConnection(key):
                return values.get(key)
            case SetVariable(key, value):
                values[key] = value
            case DeleteVariable(key):
                return values.pop(key, None) is not None
        return None

    monkeypatch.setenv("TRADEWIND_HOME", str(tmp_path))
    monkeypatch.setattr(site, "masker", Masker())
    settings.current.cache_clear()
    with site.connected(serve):
        yield values
    settings.current.cache_clear()


def use_backend(monkeypatch, name, **arguments):
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND", name)
    monkeypatch.setenv("AIRFLOW__SECRETS__BACKEND_KWARGS", json.dumps(arguments))


def test_the_backend_comes_first_then_the_environment_then_the_store(stored, monkeypatch, tmp_path):
    (tmp_path / "v.env").write_text("a=file")
    use_backend(monkeypatch, "tradewind.sdk.secrets.LocalFilesystemBackend", variables_file_path=f"{tmp_path}/v.env")
    monkeypatch.setenv("AIRFLOW_VAR_A", "environment")
    monkeypatch.setenv("AIRFLOW_VAR_B", "environment")
    stored.update(a="store", b="store", c="store")
    assert [Variable.get(key) for key in "abc"] == ["file", "environment", "store"]


def test_an_old_backend_answers_and_a_failing_one_is_passed_over(stored, monkeypatch, tmp_path, caplog):
    (tmp_path / "old_vault.py").write_text(
        "from tradewind.sdk.secrets import BaseSecretsBackend\n"
        "class Vault(BaseSecretsBackend):\n"
        "    def get_conn_uri(self, conn_id): return 'http://vault-host'\n"
        "    def get_variable(self, key): raise TimeoutError\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    use_backend(monkeypatch, "old_vault.Vault")
    stored["a"] = "store"
    assert (Connection.get("x").host, Variable.get("a")) == ("vault-host", "store")
    assert "Vault could not be asked" in caplog.text


def test_variables_are_set_read_and_deleted(stored):
    assert Variable.setdefault("a", {"n": 1}, deserialize_json=True) == {"n": 1}
    assert Variable.setdefault("a", {"n": 2}, deserialize_json=True) == {"n": 1}
    Variable.update("a", "")
    assert Variable.get("a", "default") == ""
    assert [Variable.delete("a"), Variable.delete("a")] == [1, 0]


def test_a_missing_name_fails_as_each_dialect_does(stored):
    assert Variable.get("a", default_var=None) is SdkVariable.get("a", default=None) is None
    with pytest.raises(KeyError, match="AIRFLOW_VAR_A"):
        Variable.get("a")
    with pytest.raises(AirflowRuntimeError, match="VARIABLE_NOT_FOUND"):
        SdkVariable.get("a")
    with pytest.raises(AirflowNotFoundException, match="AIRFLOW_CONN_A"):
        BaseHook.get_connection("a")


def test_a_connections_secrets_are_masked_in_every_form(stored):
    extra = json.dumps({"region": "europe", "apiKey": "12345", "inner": json.dumps({"token": "tok-123"})})
    stored["db"] = ConnectionRecord(conn_id="db", password="p@ss/word\nsecond line", extra=extra)
    connection = BaseHook.get_connection("db")
    shown = site.masker.mask(f"{connection.get_uri()} {vars(connection)} {connection.as_json()} second line")
    assert not any(part in shown for part in ("word%0A", "ss/word", "second", "12345", "tok-123"))
    assert "europe" in shown


def test_variables_are_masked_by_name_if_they_are_long_enough(stored, monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__SENSITIVE_VAR_CONN_NAMES", "pin, other")
    stored.update(db_password="hunter2", card_pin="99887", token="abcd", colour="purple", job='{"secret": "inner"}')
    for key in stored:
        Variable.get(key)
    assert site.masker.mask("hunter2 99887 abcd purple inner") == "*** *** abcd purple ***"
    assert redact({"note": ["hunter2!"], "password": "x"}) == {"note": ["***!"], "password": "***"}


def test_a_connection_finds_the_hook_for_its_type(stored):
    class ShopHook(BaseHook):
        conn_type = "shop"
        conn_name_attr = "shop_id"

        def __init__(self, shop_id):
            self.shop_id = shop_id

    stored["mine"] = ConnectionRecord(conn_id="mine", conn_type="shop")
    assert BaseHook.get_hook("mine").shop_id == "mine"


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("postgresql://us%40er:p%2Fw@db:6543/sales?n=1", ("postgres", "us@er", "p/w", "db", 6543, "sales", {"n": "1"})),
        ("http://https://u:p@api:443", ("http", "u", "p", "https://api", 443, "", {})),
        ("google_cloud_platform://?a=http://b", ("google_cloud_platform", None, None, "", None, "", {"a": "http://b"})),
        ("sqlite:////tmp/A.db", ("sqlite", None, None, "", None, "/tmp/A.db", {})),
        ("redis://[::1]:1/0", ("redis", None, None, "::1", 1, "0", {})),
        (' {"conn_type": "x", "port": "81", "extra": {"n": 1}}', ("x", None, None, None, 81, None, {"n": 1})),
    ],
)
def test_uris_and_json_are_read(text, fields):
    c = Connection.parse(text, "c")
    assert (c.conn_type, c.login, c.password, c.host, c.port, c.schema, c.extra_dejson) == fields


@pytest.mark.parametrize(
    "text", ["hunter2", "db://u:hunter2/x@h", "db://u:1#hunter2@h", '{"pass": "hunter2"}', "{hunter2"]
)
def test_a_bad_connection_is_refused_without_showing_it(text):
    with pytest.raises(InvalidConnection, match="Connection 'c'") as raised:
        Connection.parse(text, "c")
    assert "hunter2" not in str(raised.value)


words = st.text(min_size=1, max_size=6)
hosts = words.filter(lambda host: host == host.strip())  # spaces around a host are dropped on purpose


@hypothesis_settings(deadline=None, database=None)
@given(hosts, words, words, words, st.integers(1, 65535), st.dictionaries(words, words | st.integers(), min_size=1))
def test_a_connection_survives_every_form(host, login, password, schema, port, extra):
    made = Connection("c", "my_type", None, host, login, password, schema, port, extra)
    assert Connection.parse(made.get_uri(), "c") == Connection.parse(made.as_json(), "c") == made
    assert Connection.from_record(made.to_record()) == made


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.json", '{"db": {"conn_type": "x", "password": "0123", "port": 5, "host": null, "extra": "{\\"n\\": 1}"}}'),
        ("c.YAML", "db:\n  <<: {conn_type: x}\n  password: 0123\n  port: 5\n  extra:\n    n: 1\n"),
        (".env", "# note\n\nexport db = 'x://:0123@:5?__extra__=%7B%22n%22%3A1%7D'\n"),
        ("c.env", 'db={"conn_type": "x", "password": "0123", "port": 5, "extra": {"n": 1}}\n'),
    ],
)
def test_files_of_connections_are_read_as_saved_on_windows(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    [c] = read_connections(tmp_path / name)
    assert (c.conn_id, c.conn_type, c.password, c.port, c.extra_dejson) == ("db", "x", "0123", 5, {"n": 1})


def test_files_of_variables_keep_what_was_typed(tmp_path):
    (tmp_path / "v.yaml").write_text("no: 1.10\nday: 2024-01-01\nlist: [1]\nnoted: {value: 5, description: why}")
    assert read_variables(tmp_path / "v.yaml") == [
        VariableRecord("no", "1.10"),
        VariableRecord("day", "2024-01-01"),
        VariableRecord("list", "[\n  1\n]"),
        VariableRecord("noted", "5", "why"),
    ]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("v.env", "a=1\nhunter2", "line 2"),
        ("v.env", "a=1\na=2", "twice"),
        ("v.env", "a=see #hunter2", "line 1 has a #"),
        ("v.json", '{"a": 1,}', "is not valid JSON.*line 1"),
        ("v.yaml", "a: 1\nb: [hunter2", "line 2"),
        ("v.yaml", "", "it is empty"),
        ("v.txt", "", "must end in"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InvalidFile, match=message) as raised:
        read_variables(tmp_path / name)
    assert os.fspath(tmp_path / name) in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("eu  # the region  ", "eu"),
        ("eu \t", "eu"),
        (" # unset", ""),
        ("#fff", "#fff"),
        ("it's#1 # it's so", "it's#1"),
        ("'see #general ' #why", "see #general "),
        (' "a # b" # "c"', "a # b"),
        (r'{"a": "\" # b"} # c', r'{"a": "\" # b"}'),
    ],
)
def test_a_comment_after_a_value_in_an_env_file_is_no_part_of_it(tmp_path, typed, value):
    (tmp_path / ".env").write_text(f"key={typed}\n")
    assert read_variables(tmp_path / ".env") == [VariableRecord("key", value)]


def test_spaces_are_dropped_around_a_type_and_a_host_but_not_a_password():
    c = Connection.from_dict({"conn_type": " postgresql ", "host": "db ", "password": " x "})
    assert (c.conn_type, c.host, c.password) == ("postgres", "db", " x ")


def test_the_json_flag_is_understood_where_airflow_1_had_it(stored):
    Variable.set("first", {"a": None}, True)
    Variable.setdefault("second", {"b": None}, True)
    assert Variable.get("first", deserialize_json=True) == {"a": None}
    assert Variable.setdefault("second", {}, True) == {"b": None}
