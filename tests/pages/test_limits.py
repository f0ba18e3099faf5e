"""Every page, under narrow roles and with odd addresses, dates and histories."""

import json
from datetime import UTC, datetime

import pytest

from tests.server import Server
from tradewind.model.access import EDIT, READ
from tradewind.service import roles
from tradewind.store import dags

pytestmark = pytest.mark.xdist_group("pages")

RUN_ID = "scheduled__2024-01-05T00:00:00+00:00"
SITE_VIEWS = ["", "runs", "tasks", "backfills", "datasets", "errors", "audit", "variables", "connections", "pools"]
DAG_VIEWS = ["", "/cells", "/runs", "/tasks", "/backfills", "/calendar", "/durations", "/details", "/audit"]
SHARED_VIEWS = ["/graph", "/graph/states", "/gantt", "/code", "/panel", "/header"]
TASK_VIEWS = ["", "?tab=details", "?tab=rendered", "?tab=xcom", "/log", "/log/matches?q=a", "/log/download"]


def views(dag_id, run_id, task_id):
    dag, run = f"/dags/{dag_id}", f"/dags/{dag_id}/runs/{run_id}"
    return [
        *(dag + view for view in DAG_VIEWS + SHARED_VIEWS),
        *(run + view for view in ["", *SHARED_VIEWS, f"/panel?task={task_id}"]),
        *(f"{run}/tasks/{task_id}{view}" for view in TASK_VIEWS),
    ]


def user_with(server, name, *permissions):
    server.site.do(roles.create, name, permissions)
    return server.as_user(name.lower(), name)


def test_a_dag_outside_the_role_is_in_no_page(server):
    parts = ["DAG Runs", "Task Instances", "Task Logs", "XComs", "DAG Code", "Datasets", "Audit Logs", "ImportError"]
    client = user_with(server, "OnlyWide", *((READ, each) for each in ["DAG:wide", *parts]))
    assert {client.get(each).status_code for each in views("orders", RUN_ID, "notify")} == {403}
    lists = [f"/{view}?dag_id=orders" for view in SITE_VIEWS[:7]] + ["/jump?q=o&dag=orders", "/jump", "/dags/order"]
    assert [
        each for each in lists if "dags/orders" in client.get(each).text or "'orders'" in client.get(each).text
    ] == []


@pytest.mark.parametrize("address", [f"runs/{RUN_ID}/code", f"code?run_id={RUN_ID}", f"header?run_id={RUN_ID}"])
def test_reading_code_does_not_show_a_run(server, address):
    client = user_with(server, f"Coder{address[0]}", (READ, "DAGs"), (READ, "DAG Code"))
    assert client.get("/dags/orders/code").status_code == 200
    assert client.get(f"/dags/orders/{address}").status_code == 403


def test_a_dialog_does_not_show_what_the_role_may_change_but_not_read(server):
    resources = ["DAGs", "DAG Runs", "Task Instances", "Pools", "Users", "Variables", "Connections"]
    client = user_with(server, "Blind", *((EDIT, each) for each in resources))
    target = json.dumps(["orders", RUN_ID, "notify"])
    forms = [f"/actions/{kind}/note?target={target}" for kind in ("runs", "tasks")]
    forms += ["/pools/edit?name=drained", "/users/edit?name=admin", "/connections/edit?conn_id=fs_default"]
    assert [each for each in forms if client.get(each).status_code != 403] == []


@pytest.mark.parametrize(
    ("date", "zone"),
    [(datetime(1, 1, 1, tzinfo=UTC), "America/Lima"), (datetime(9999, 12, 31, 23, tzinfo=UTC), "Asia/Tokyo")],
)
def test_a_run_at_either_end_of_time_breaks_no_page(server, date, zone):
    name = f"year_{date.year}"
    server.site.dag(name, f'with DAG("{name}", schedule=None, is_paused_upon_creation=True): py("a")')
    server.site.trigger(name, run_id="r", logical_date=date)
    replies = [server.get(each, headers={"Cookie": f"tradewind_zone={zone}"}) for each in views(name, "r", "a")]
    assert [each.url for each in replies if each.is_server_error] == []


def test_an_old_run_is_shown_after_its_task_and_then_its_dag_are_removed(server):
    site = server.site
    site.dag("fading", 'with DAG("fading", schedule=None): py("old") >> py("kept")')
    site.run("fading", run_id="r")
    for source, loaded in [
        ('with DAG("fading", schedule=None): py("kept")', lambda record: record.version == 2),
        ("DAG", lambda record: not record.present),
    ]:
        site.dag("fading", source)
        site.wait(lambda: loaded(site.read(dags.get, "fading")))  # noqa: B023
        assert [each for each in views("fading", "r", "old") if server.get(each).status_code != 200] == []


@pytest.mark.parametrize("odd", ["\x00%", "9" * 30, "0001-01-01T00:00:00+05:00"])
def test_an_odd_value_in_a_query_is_no_server_error(server, odd):
    run = f"/dags/orders/runs/{RUN_ID}"
    asked = {
        "/": "q tag owner sort",
        "/runs": "q backfill sort",
        "/tasks": "task pool",
        "/audit": "since before",
        "/datasets": "dataset",
        "/datasets/event": "dataset",
        "/jump": "q dag",
        "/dags/orders": "run until limit",
        "/dags/orders/graph": "execution_date task toggle run_id",
        f"{run}/panel": "task map_index",
        f"{run}/tasks/notify/log": "try_number after before",
        f"{run}/tasks/notify/xcom": "key",
        "/variables/edit": "key",
    }
    replies = [server.get(path, params={name: odd}) for path, names in asked.items() for name in names.split()]
    assert [each.url for each in replies if each.is_server_error] == []


def test_an_empty_site_has_every_page_in_the_zone_that_is_set(site):
    site.configure(core__default_timezone="asia/tokyo", webserver__default_ui_timezone="europe/paris")
    with Server(site) as empty:
        assert [view for view in SITE_VIEWS if 'data-zone="Europe/Paris"' not in empty.get(f"/{view}").text] == []


def test_without_a_zone_of_their_own_the_pages_have_the_schedulers(site):
    site.configure(core__default_timezone="asia/tokyo")
    assert site.store.settings.default_ui_timezone == "Asia/Tokyo"


def test_long_values_leave_a_rows_buttons_in_view(server, open_page):
    long = {"description": "word " * 40}
    server.post("/connections/new", data={"conn_id": "long", "conn_type": "http", "host": "h" * 200, **long})
    server.post("/variables/new", data={"key": "long", "value": "v" * 200, **long})
    page = open_page(viewport={"width": 1000, "height": 700})
    for view in ("connections", "variables"):
        page.goto(f"{view}?q=long")
        assert page.locator(".table-wrap").evaluate("box => box.scrollWidth - box.clientWidth") == 0, view
        server.post(f"/{view}/delete", data={"target": "long"})
