"""Every route with every role, and what a DAG's own access changes."""

import asyncio
import json
import re

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from tests.server import PASSWORD
from tradewind.model.access import READ, Permission
from tradewind.service import rights, roles, users
from tradewind.store import dags, tables
from tradewind.web.app import create_app

pytestmark = pytest.mark.xdist_group("guard")  # one server for the module

RANKS = ["nobody", "Public", "Viewer", "User", "Op", "Admin"]
# The least role that may call a route, by the first pattern that fits. A route that none fits fails the test.
LEAST = {
    r"GET .*/(health|version|openapi\.json|login/?)$|POST /(login|logout|auth/token)$": "nobody",
    r"GET /static/": "nobody",
    r"HEAD /execution/health$": "nobody",
    r"POST /execution/": "worker",
    r"GET /(logout|jump|changes|\{path\})$|DELETE /auth/token$": "Public",
    r"\w+ (/users|.*/audit$)": "Admin",
    r"\w+ /(variables|connections|pools/)": "Op",
    r"\w+ /actions/": "User",
    r"\w+ /datasets/event": "User",
    r"GET /(?!api/|auth/)": "Viewer",
    r".*/v[12]/(users|roles|permissions|eventLogs)": "Admin",
    r".*/v[12]/(variables|connections)": "Op",
    r"GET /api/|POST .*/list$": "Viewer",
    r".*/(pools|xcomEntries|queuedEvent)": "Op",
    r".*/v[12]/(dags|backfills|datasets/events|assets/events)": "User",
}
SOURCE = """
for name, access in {access!r}.items():
    with DAG(name, schedule=None, tags=[name], access_control=access):
        py("t", lambda: print(name) or 1)
"""
ACCESS = {"ours": {"team": ["can_read", "can_edit"]}, "shown": {"Team": {"DAGs": ["can_read"]}}, "hidden": None}
PARTS = ["DAG Runs", "Task Instances", "Task Logs", "XComs", "DAG Code", "Datasets", "Audit Logs"]


@pytest.fixture(scope="module")
def routes(server):
    found = iter_route_contexts(create_app(server.site.store).routes)
    return [(method, route.path_format) for route in found for method in route.methods]


@pytest.fixture(scope="module")
def member(server):
    """May do anything to the parts of a DAG, but has no DAG except by `access_control`."""
    site = server.site
    site.dag("teams", SOURCE.format(access=ACCESS))
    site.start()
    for dag_id in ACCESS:
        site.run(dag_id, run_id="r")
    site.do(roles.create, "Team", [(action, part) for action in roles.ACTIONS for part in PARTS])
    return server.as_user("member", "Team")


def filled(path, **values):
    """By default with names of nothing, so that a call that is allowed changes nothing."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], "987"), path)


def refusal(reply):
    """How the guard refused, if it did. A route may also answer 403 for a reason of its own."""
    if reply.status_code == 403 and " lacks can_" in reply.text:
        return 403
    sent_to_log_in = not reply.url.path.startswith(("/api/", "/auth/")) and "/login?" in reply.headers.get(
        "Location", ""
    )
    return 401 if sent_to_log_in or reply.status_code == 401 else None


@pytest.mark.parametrize("role", RANKS)
def test_every_route_admits_exactly_the_roles_that_it_should(server, routes, role):
    client = server.visitor() if role == "nobody" else server.as_user(f"a {role}", role)
    found, expected = {}, {}
    for method, path in routes:
        route = f"{method} {path}"
        least = next(rank for pattern, rank in LEAST.items() if re.match(pattern, route))
        if least == "worker":  # which no user is
            expected[route] = 401
        else:
            expected[route] = None if RANKS.index(role) >= RANKS.index(least) else 401 if role == "nobody" else 403
        form = {"username": "admin", "password": PASSWORD} if route == "POST /login" else None
        client.cookies.clear()
        reply = client.request(method, filled(path), data=form)
        assert reply.status_code < 500, route
        found[route] = refusal(reply)
    assert found == expected


def test_a_route_that_declares_no_permission_is_denied_even_to_an_admin(server):
    app, calls = create_app(server.site.store), []
    app.get("/api/forgotten")(lambda: calls.append(1))

    async def call():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=server.url) as client:
            return await client.get("/api/forgotten", auth=("admin", PASSWORD))

    assert (asyncio.run(call()).status_code, calls) == (403, [])


def test_every_route_of_a_dag_keeps_to_its_access_control(member, routes):
    for method, path in routes:
        if "{dag_id}" in path:
            reads = method == "GET" or path.endswith("/list")
            deletes_dag = method == "DELETE" and path.endswith("{dag_id}")
            found = [refusal(member.request(method, filled(path, dag_id=dag_id))) for dag_id in ACCESS]
            assert found == [403 if deletes_dag else None, None if reads else 403, 403], f"{method} {path}"


def test_no_list_shows_a_dag_that_one_may_not_read_and_no_get_changes_anything(server, member, routes):
    def changes():
        return server.site.read(
            lambda db: [db.execute(table.select()).all() for table in (tables.audit, tables.run, tables.task)]
        )

    before, showing = changes(), 0
    for method, path in routes:
        if path.startswith("/api/") and "openapi" not in path and (method == "GET" or path.endswith("/list")):
            body = None if method == "GET" else {}
            for task_id in ("t", "~"):
                url = filled(path, dag_id="~", dag_run_id="~", task_id=task_id)
                assert '"hidden"' not in member.request(method, url, json=body).text, url
            showing += '"hidden"' in server.request(method, url, json=body).text
    assert showing >= 10  # an admin does see it
    assert changes() == before


def test_a_grant_follows_the_file(server, member):
    site, url = server.site, "/api/v2/dags/passing"
    site.dag("passing", SOURCE.format(access={"passing": {"Team": ["can_dag_read"]}}))
    site.wait(lambda: member.get(url).status_code == 200)
    site.dag("passing", SOURCE.format(access={"passing": None}))
    site.wait(lambda: site.read(dags.get, "passing").spec.access_control is None)
    assert member.get(url).status_code == 403


def test_a_dag_can_let_a_role_trigger_it_alone_and_its_subdags_follow_it(server, member):
    site = server.site
    site.dag(
        "nested",
        """
        from airflow.operators.subdag import SubDagOperator
        access = {"Starter": {"DAGs": ["can_read", "can_edit"], "DAG Runs": ["can_create"]}}
        with DAG("outer", schedule=None, start_date=START, access_control=access):
            SubDagOperator(task_id="inner", subdag=DAG("outer.inner", schedule=None, start_date=START))
        lookalike = DAG("outer.other", schedule=None)
        """,
    )
    site.loaded("outer.other")
    site.do(roles.create, "Starter", [Permission("can_edit", "DAG:ours")])
    client = server.as_user("starter", "Starter")
    assert set(site.read(rights.of, site.read(users.get, "starter")).dags(READ)) == {"outer", "outer.inner"}
    assert [client.post(f"/api/v1/dags/{name}/dagRuns", json={}).status_code for name in ("outer", "ours")] == [
        200,
        403,
    ]
    event = server.get("/api/v1/eventLogs", params={"dag_id": "outer"}).json()["event_logs"]
    assert [each["owner"] for each in event] == ["starter"]


@pytest.mark.parametrize("run_id", ["../../etc", "a/b", "a\\b", "a\nb"])
def test_a_run_id_cannot_be_a_path(server, member, run_id):
    reply = server.post("/api/v1/dags/ours/dagRuns", json={"dag_run_id": run_id})
    assert (reply.status_code, [run.run_id for run in server.site.runs("ours")]) == (400, ["r"])


def test_a_log_is_found_by_internal_ids_whatever_the_run_is_called(server, member):
    site = server.site
    run = site.run("shown", run_id="..")
    (log,) = site.store.settings.log_folder.glob(f"0/{run.pk}/t-*.1.log")
    assert "shown" in log.read_text()


def test_a_page_is_capped_and_a_pattern_is_no_regular_expression(server, member):
    server.patch(
        "/api/v2/pools",
        json={"actions": [{"action": "create", "entities": [{"name": f"p{n}", "slots": 1} for n in range(101)]}]},
    )
    page = server.get("/api/v2/pools", params={"limit": 10**6}).json()
    assert (len(page["pools"]), page["total_entries"]) == (100, 102)
    totals = [
        server.get("/api/v2/dags", params={"dag_id_pattern": text}).json()["total_entries"]
        for text in ("ours", "(o+)+urs")
    ]
    assert totals == [1, 0]


def test_a_connections_password_is_in_no_reply_log_or_audit_row(server, member, routes):
    site, secret = server.site, "pa55-w0rd-xyz"
    connection = {
        "connection_id": "db",
        "conn_type": "generic",
        "password": secret,
        "extra": f'{{"token": "{secret}"}}',
    }
    assert server.post("/api/v2/connections", json=connection).status_code == 201
    operator = 'BashOperator(task_id="t", bash_command="echo {{ conn.db.password }}; exit 1")'
    site.dag("leaky", f'with DAG("leaky", schedule=None): {operator}')
    run = site.run("leaky", run_id="r")
    assert "***" in site.log(run, "t")
    names = {"dag_id": "leaky", "dag_run_id": "r", "task_id": "t", "connection_id": "db", "try_number": "1"}
    for method, path in routes:
        if method == "GET":
            assert secret not in server.get(filled(path, **names)).text, path
    assert secret not in site.output()


def test_no_refusal_names_a_dag_that_one_may_not_read(server, member):
    site = server.site
    site.dag("nightly", 'with DAG("nightly", schedule="@daily", start_date=START, catchup=False): py("t", int)')
    site.loaded("nightly")
    dates = dict.fromkeys(("from_date", "to_date"), "2025-01-01T00:00:00Z")
    url = f"/api/v2/backfills/{server.post('/api/v2/backfills', json={'dag_id': 'nightly', **dates}).json()['id']}"
    site.do(roles.create, "Former", [(READ, "DAG:nightl")])
    replies = [
        member.get(url),
        member.put(f"{url}/cancel"),
        server.as_user("former", "Former").get("/api/v2/dags/nightl"),
        server.get("/api/v2/dags/nightl"),
    ]
    found = [(each.status_code, "nightly" in each.text) for each in replies]
    assert found == [(403, False), (403, False), (404, False), (404, True)]


def test_a_body_is_parsed_only_for_a_caller_who_may_send_it_and_a_fault_says_what_to_send(server):
    broken = {"content": "{a}", "headers": {"Content-Type": "application/json"}}
    assert server.visitor().post("/api/v1/pools", **broken).status_code == 401
    assert server.post("/api/v1/pools", **broken).json()["detail"].startswith("body: It is not JSON.")
    assert "Content-Type: application/json" in server.post("/api/v1/pools", content="{}").json()["detail"]


def test_a_body_has_a_limited_number_of_values_and_a_reply_of_faults(server):
    def post(value):
        return server.post("/api/v1/variables", json={"key": "big\\", "value": value}).status_code

    values = [[[]] * 100_000, {str(n): "" for n in range(300_000)}, '",[{' * 300_000]
    assert [post(each) for each in values] == [413, 413, 200]
    assert len(server.post("/api/v2/pools", json=dict.fromkeys(range(1000))).json()["detail"]) == 20


def test_the_audit_log_says_what_a_user_was_changed_to(server):
    server.add_user("before")
    server.patch("/api/v1/users/before", json={"username": "after", "active": False, "password": "hunter2"})
    (event,) = server.get("/api/v1/eventLogs", params={"event": "patch_user"}).json()["event_logs"]
    changed = ["username", "active", "password_hash"]
    assert json.loads(event["extra"]) == {
        "username": "before",
        "changed": changed,
        "new_username": "after",
        "active": False,
    }
