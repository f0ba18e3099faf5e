import json

import pytest

from tradewind.model.records import ConnectionRecord
from tradewind.store import secrets

SECRET = "s3cr3t-w0rd"


@pytest.fixture(params=["v1", "v2"])
def api(request, server):
    client = server.visitor(base_url=f"{server.url}/api/{request.param}", auth=server.auth)
    client.version = request.param
    yield client
    for key in server.site.read(secrets.variable_keys):
        server.site.do(secrets.remove_variable, key)
    for conn_id in server.site.read(secrets.connection_ids):
        server.site.do(secrets.remove_connection, conn_id)


def value_of(server, key):
    return server.site.read(secrets.get_variable, key).value


@pytest.mark.parametrize(
    ("key", "value", "shown"),
    [
        ("db_password", SECRET, "***"),
        ("warehouse", f"postgresql://me:{SECRET}@db/shop", "postgresql://me:***@db/shop"),
        ("config", f'{{"a":[{{"apiKey":"{SECRET}"}}],"b":1}}', '{"a": [{"apiKey": "***"}], "b": 1}'),
        ("pin", '{"password": 123456789}', '{"password": "***"}'),
        ("inner", json.dumps({"a": json.dumps({"token": SECRET})}), json.dumps({"a": '{"token": "***"}'})),
        ("plain", '{"stars":  "***"}', '{"stars":  "***"}'),
    ],
)
def test_a_variable_is_shown_without_its_secrets_and_keeps_them_when_sent_back(server, api, key, value, shown):
    assert api.post("/variables", json={"key": key, "value": value}).json()["value"] == shown
    assert api.get(f"/variables/{key}").json()["value"] == shown
    assert api.get("/variables").json()["variables"][0]["value"] == shown
    patched = api.patch(f"/variables/{key}", json={"key": key, "value": shown, "description": "new"}).json()
    assert (patched["value"], patched["description"]) == (shown, "new")
    assert value_of(server, key) == value
    assert SECRET not in api.get("/eventLogs").text


def test_an_edit_beside_a_mask_keeps_the_secret_and_a_mask_that_has_moved_is_refused(server, api):
    old = {"size": 1, "token": SECRET, "hosts": [{"n": 1, "token": "one"}, {"n": 2, "token": "two"}]}
    shown = json.loads(api.post("/variables", json={"key": "config", "value": json.dumps(old)}).json()["value"])
    for moved in (shown | {"new_token": "***"}, shown | {"hosts": shown["hosts"][::-1]}):
        refusal = api.patch("/variables/config", json={"value": json.dumps(moved)})
        assert (refusal.status_code, "token" in refusal.json()["detail"]) == (400, True)
    api.patch("/variables/config", json={"value": json.dumps(shown | {"size": 2})}).raise_for_status()
    assert json.loads(value_of(server, "config")) == old | {"size": 2}


def test_a_connection_is_shown_without_its_secrets_and_keeps_them_when_sent_back(server, api):
    extra = {"region": "north", "secret_key": SECRET}
    body = {"connection_id": "db", "conn_type": "http", "host": f"https://me:{SECRET}@a", "password": SECRET}
    created = api.post("/connections", json=body | {"extra": json.dumps(extra)})
    shown = api.get("/connections/db").json()
    edits = {"schema": "shop", "host": "https://me:***@b", "extra": shown["extra"].replace("north", "south")}
    patched = api.patch("/connections/db", json=shown | edits)
    assert SECRET not in created.text + patched.text + api.get("/connections").text + api.get("/eventLogs").text
    stored = server.site.read(secrets.get_connection, "db")
    assert (stored.password, stored.schema, stored.host) == (SECRET, "shop", f"https://me:{SECRET}@b")
    assert json.loads(stored.extra) == extra | {"region": "south"}


def test_an_extra_that_is_not_json_is_hidden_whole(server, api):
    server.site.do(secrets.put_connection, ConnectionRecord(conn_id="old", conn_type="odbc", extra=f"PWD={SECRET}"))
    shown = api.get("/connections/old").json()
    assert shown["extra"] == "***"
    api.patch("/connections/old", json=shown).raise_for_status()
    assert server.site.read(secrets.get_connection, "old").extra == f"PWD={SECRET}"


def test_update_mask_limits_a_patch_and_null_clears_a_field(api):
    api.post("/variables", json={"key": "a", "value": "1", "description": "first"})
    api.patch("/variables/a?update_mask=description", json={"value": "2", "description": None})
    assert [api.get("/variables/a").json()[field] for field in ("value", "description")] == ["1", None]


def test_creating_a_variable_twice_overwrites_it_in_v1_only(server, api):
    api.post("/variables", json={"key": "a", "value": "1"})
    again = api.post("/variables", json={"key": "a", "value": "2"})
    assert (again.status_code, value_of(server, "a")) == {"v1": (200, "2"), "v2": (409, "1")}[api.version]


@pytest.mark.parametrize(
    ("name", "field", "filter_"),
    [("variables", "key", "variable_key"), ("connections", "connection_id", "connection_id")],
)
def test_lists_filter_sort_and_page(api, name, field, filter_):
    rest = {"value": ""} if name == "variables" else {"conn_type": "http"}
    for key in ("ab", "Cb", "d[", "eB"):
        api.post(f"/{name}", json={field: key, **rest}).raise_for_status()

    def found(**query):
        page = api.get(f"/{name}", params=query).json()
        return [each[field] for each in page[name]], page["total_entries"]

    assert found(order_by=f"-{field}", limit=2, offset=1) == (["d[", "ab"], 4)
    assert found(**{f"{filter_}_pattern": "_b"}) == (["Cb", "ab", "eB"], 3)
    assert found(**{f"{filter_}_pattern": "[|a%"}) == (["ab", "d["], 2)
    assert found(**{f"{filter_}_prefix_pattern": "e"}) == (["eB"], 1)


@pytest.mark.parametrize(
    ("method", "path", "body", "named"),
    [
        ("POST", "/variables", {"key": "b"}, "value"),
        ("POST", "/variables", {"key": " ", "value": "1"}, "key"),
        ("POST", "/variables", {"key": "my_token", "value": "***"}, "my_token"),
        ("PATCH", "/variables/a", {"key": "b", "value": "2"}, "key"),
        ("PATCH", "/variables/a", {"value": None}, "value"),
        ("PATCH", "/variables/a?update_mask=colour", {"value": "2"}, "colour"),
        ("GET", "/variables?order_by=value", None, "order_by"),
        ("DELETE", "/variables/a?dry_run=true", None, "dry_run"),
        ("GET", "/connections?colour=red", None, "colour"),
        ("POST", "/connections", {"connection_id": "c", "conn_type": "http", "port": "high"}, "port"),
        ("POST", "/connections", {"connection_id": "c", "conn_type": "http", "extra": "{"}, "extra"),
        ("POST", "/connections", {"connection_id": "c", "conn_type": "http", "team_name": "a"}, "team_name"),
        ("POST", "/pools", {"name": "p", "slots": -2}, "slots"),
        ("POST", "/pools", {"name": "p", "slots": True}, "slots"),
        ("GET", "/eventLogs?before=yesterday", None, "before"),
    ],
)
def test_bad_input_is_refused_by_name_and_changes_nothing(server, api, method, path, body, named):
    api.post("/variables", json={"key": "a", "value": "1"})
    lists = ("/variables", "/connections", "/pools", "/eventLogs?order_by=-event_log_id")
    before = [api.get(each).json() for each in lists]
    refusal = api.request(method, path, json=body)
    assert refusal.status_code in (400, 422)
    assert named in str(refusal.json()["detail"])
    assert [api.get(each).json() for each in lists] == before


def test_each_bulk_action_happens_entirely_or_not_at_all(server):
    def entities(*keys, value="1"):
        return [{"key": key, "value": value} for key in keys]

    actions = [
        {"action": "create", "entities": entities("x", "y")},
        {"action": "create", "entities": entities("z", "x")},
        {"action": "create", "entities": entities("x", value={"a": 1}), "action_on_existence": "overwrite"},
        {"action": "update", "entities": entities("z"), "action_on_non_existence": "skip"},
        {"action": "delete", "entities": ["y"]},
    ]
    result = server.patch("/api/v2/variables", json={"actions": actions}).json()
    assert [result[action]["success"] for action in ("create", "update", "delete")] == [["x", "y", "x"], [], ["y"]]
    assert [error["status_code"] for error in result["create"]["errors"]] == [409]
    assert (server.site.read(secrets.variable_keys), json.loads(value_of(server, "x"))) == (["x"], {"a": 1})

    edit = {"action": {"name": "can_edit"}, "resource": {"name": "Variables"}}
    server.post("/auth/fab/v1/roles", json={"name": "Editor", "actions": [edit]}).raise_for_status()
    deletion = {"actions": [{"action": "delete", "entities": ["x"]}]}
    assert server.as_user("editor", "Editor").patch("/api/v2/variables", json=deletion).status_code == 403
    assert server.patch("/api/v2/variables", json=deletion).json()["delete"]["success"] == ["x"]


def test_an_edit_cannot_move_the_password_of_a_url_to_where_it_is_shown(server):
    server.post("/api/v2/connections", json={"connection_id": "moved", "conn_type": "x", "host": "pg://u:hunter2@h"})
    reply = server.patch("/api/v2/connections/moved", json={"host": "pg://u:***@h :***@"})
    assert reply.json()["host"] == "pg://u:***@h :***@"


def test_a_password_is_hidden_in_a_host_that_is_not_a_proper_url(server):
    for number, (host, shown) in enumerate([("u:hunter2@h", "u:***@h"), ("pg://u:hun/ter2@h/db", "pg://u:***@h/db")]):
        server.post("/api/v2/connections", json={"connection_id": f"loose{number}", "conn_type": "x", "host": host})
        assert server.get(f"/api/v2/connections/loose{number}").json()["host"] == shown
