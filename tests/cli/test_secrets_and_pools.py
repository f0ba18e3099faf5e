import json

import pytest

from tradewind.model.records import VariableRecord
from tradewind.service import secrets
from tradewind.store import secrets as stored

TRICKY = ["1.50", "007", '"quoted"', '{"a":1}', '{\n  "value": 1,\n  "description": "x"\n}', "NaN", "", "Zürich\n", "5"]


def test_variables_come_back_from_an_export_as_the_same_text(site, tmp_path):
    records = [VariableRecord(f"k{n}", text, "why" if n == 1 else None) for n, text in enumerate(TRICKY)]
    with site.store.write() as db:
        secrets.put_variables(db, records)
    file = tmp_path / "variables.json"
    file.touch(mode=0o644)
    site.cli("variables", "export", str(file))
    assert file.stat().st_mode & 0o777 == 0o600
    with site.store.write() as db:
        for record in records:
            secrets.delete_variable(db, record.key)
    site.cli("variables", "import", str(file))
    with site.store.read() as db:
        assert secrets.variables(db) == records


def test_a_value_may_start_with_a_dash_but_is_never_taken_apart(site, refusal):
    for value in ("-5", "-----BEGIN KEY-----\njv"):
        site.cli("variables", "set", "k", value)
        assert site.cli("variables", "get", "k").stdout == f"{value}\n"
    assert "put -- before" in refusal("variables", "set", "k", "-pjv")


def test_a_missing_variable_gives_its_default_or_a_suggestion(site, refusal):
    site.cli("variables", "set", "region", "[red]eu[/red]")
    assert site.cli("variables", "get", "nope", "-d", "").stdout == "\n"
    assert "Did you mean 'region'" in refusal("variables", "get", "Regoin")
    assert "[red]eu[/red]" in site.cli("variables", "list", "--show-values").stdout


def test_an_import_that_fails_part_way_changes_nothing(site, refusal, tmp_path):
    site.cli("variables", "set", "old", "1")
    file = tmp_path / "in.json"
    file.write_text('{"new": "2", "old": "3"}')
    assert "'old' exists already" in refusal("variables", "import", str(file), "-a", "fail")
    assert site.json("variables", "list", "--show-values") == [{"key": "old", "val": "1"}]

    file.write_text('{"good": {"slots": 1}, "bad": {"slots": -7}}')
    assert "'bad' cannot have -7 slots" in refusal("pools", "import", str(file))
    assert [row["pool"] for row in site.json("pools", "list")] == ["default_pool"]


@pytest.mark.parametrize("name", ["c.json", "c.yaml", "c.env"])
def test_connections_come_back_from_an_export(site, tmp_path, name):
    fields = ["--conn-type", "postgres", "--conn-host", "h", "--conn-port", "5432", "--conn-login", "me"]
    site.cli("connections", "add", "db", *fields, "--conn-password", "0p@ss:#", "--conn-extra", '{"ssl": true}')
    site.cli("connections", "export", str(tmp_path / name))
    with site.store.write() as db:
        secrets.delete_connection(db, "db")
    assert "Skipped, because they exist" in site.cli("connections", "import", str(tmp_path / name)).stderr
    with site.store.read() as db:
        back = stored.get_connection(db, "db")
    assert (back.password, back.port, json.loads(back.extra)) == ("0p@ss:#", 5432, {"ssl": True})


def test_a_password_is_shown_only_on_request(site, refusal):
    added = site.cli("connections", "add", "db", "--conn-uri", "postgres://me:hunter2@h/s?token=abcdef")
    listed = site.cli("connections", "list", "-o", "json").stdout
    assert "hunter2" not in added.stdout + listed
    assert "abcdef" not in listed
    assert site.json("connections", "get", "db")[0]["password"] == "hunter2"
    assert "exists already" in refusal("connections", "add", "db", "--conn-type", "http")


def test_pools_are_listed_as_airflow_lists_them(site, refusal):
    site.cli("pools", "set", "api", "-1", "Partner API", "--include-deferred")
    expected = [{"pool": "api", "slots": "-1", "description": "Partner API", "include_deferred": "True"}]
    assert site.json("pools", "get", "api") == expected
    assert "cannot be deleted" in refusal("pools", "delete", "default_pool")
