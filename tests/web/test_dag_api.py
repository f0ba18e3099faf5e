"""The routes for DAGs and their history, against a running scheduler."""

import ast
import json
from itertools import count

import psutil
import pytest

from tradewind.model import naming
from tradewind.service import roles
from tradewind.store import dags, runs

DAGS = """
from airflow.sensors.external_task import ExternalTaskMarker

with DAG("flow", schedule=None, start_date=START, tags=["red", "blue"], params={"size": 1}):
    @task
    def first():
        print("it's \\"quoted\\" \\\\ é")
        return {"nan": float("nan"), "nul": "a\\0b"}
    @task(retries=1, retry_delay=0, queue="slow")
    def shaky(dag_run=None):
        assert not dag_run.conf.get("fail")
    first() >> shaky() >> py("last")

with DAG("fan", schedule=None, start_date=START, tags=["red"]):
    @task_group
    def each(number):
        task(lambda number: number, task_id="a")(number) >> py("b")
    each.expand(number=[1, 2, 3]) >> py("join")

with DAG("marker", schedule=None, start_date=START):
    ExternalTaskMarker(task_id="mark", external_dag_id="flow", external_task_id="last")

with DAG("waiting", schedule=None, start_date=START):
    @task
    def wait(run_id=None):
        print("before", flush=True)
        wait_for(run_id)
        print("after")
    wait() >> py("then")

with DAG("daily", schedule="@daily", start_date=START, catchup=False, is_paused_upon_creation=True):
    py("work", lambda: wait_for("daily"))
"""
V1, V2 = "/api/v1", "/api/v2"
both = pytest.mark.parametrize("api", [V1, V2])
numbers = count()


@pytest.fixture(scope="module")
def site(server):
    server.site.dag("all", DAGS)
    server.site.start()
    server.site.loaded("flow")
    return server.site


@pytest.fixture(scope="module")
def call(server, site):
    def call(method, path, body=None, *, status=200, client=server, **params):
        content = None if body is None else json.dumps(body)
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        response = client.request(method, path, content=content, params=params, headers=headers)
        assert response.status_code == status, response.text
        return response.content and json.loads(response.text, parse_constant=pytest.fail)

    return call


@pytest.fixture(scope="module")
def start(call, site):
    """Triggers a run, and gives its path under either version and its record."""

    def start(dag_id, *, wait=True, **body):
        run_id = f"run{next(numbers)}"
        call("POST", f"{V1}/dags/{dag_id}/dagRuns", {"dag_run_id": run_id, **body})
        run = site.read(runs.clashing, dag_id, run_id, None)
        return f"/dags/{dag_id}/dagRuns/{run_id}", site.finished(run) if wait else run

    return start


@pytest.fixture(scope="module")
def limited(server, site):
    """A user who may do anything, but only to the DAG `marker`."""
    resources = ("DAG:marker", "DAG Runs", "Task Instances", "XComs", "DAG Code", "Task Logs")
    actions = ("can_read", "can_edit")
    site.do(roles.create, "Marker", [(action, resource) for action in actions for resource in resources])
    return server.as_user("limited", "Marker")


def ids(reply, name="task_instances", field="task_id"):
    return [each[field] for each in reply[name]]


@both
def test_dags_are_filtered_sorted_and_paged(call, api):
    def found(**params):
        return ids(call("GET", f"{api}/dags", **params), "dags", "dag_id")

    assert found(tags=["red", "blue"]) == ["fan", "flow"]
    assert found(tags=["red", "blue"], tags_match_mode="all") == ["flow"]
    assert found(dag_id_pattern="AI", order_by="-dag_id") == ["waiting", "daily"]
    assert found(dag_id_prefix_pattern="fl|ma") == ["flow", "marker"]
    assert found(paused=True) == ["daily"]
    page = call("GET", f"{api}/dags", limit=2, offset=1, fields="dag_id")
    assert page == {"dags": [{"dag_id": "fan"}, {"dag_id": "flow"}], "total_entries": 5}
    assert call("GET", f"{api}/dags", offset=9) == {"dags": [], "total_entries": 5}


@both
def test_a_dag_shows_its_details_tasks_and_source(call, api):
    details = call("GET", f"{api}/dags/flow/details")
    assert details["params"]["size"]["value"] == 1
    assert ids(call("GET", f"{api}/dags/flow/tasks", order_by="-task_id"), "tasks") == ["shaky", "last", "first"]
    shaky = call("GET", f"{api}/dags/flow/tasks/shaky")
    assert (shaky["retries"], shaky["queue"], shaky["downstream_task_ids"]) == (1, "slow", ["last"])
    assert 'DAG("flow"' in call("GET", f"{api}/dagSources/{details['file_token']}")["content"]


def test_versions_tags_and_stats(call, start):
    start("fan")
    assert ids(call("GET", f"{V2}/dags/fan/dagVersions"), "dag_versions", "version_number") == [1]
    assert "no version 2" in call("GET", f"{V2}/dags/fan/dagVersions/2", status=404)["detail"]
    assert call("GET", f"{V2}/dagTags", order_by="-name")["tags"] == ["red", "blue"]
    (fan,) = call("GET", f"{V1}/dagStats", dag_ids="fan")["dags"]
    succeeded = call("GET", f"{V1}/dags/fan/dagRuns", state="success")["total_entries"]
    assert {"state": "success", "count": succeeded} in fan["stats"]


@both
def test_pausing_one_dag_and_many(call, api):
    assert call("PATCH", f"{api}/dags/fan", {"is_paused": True}, update_mask="is_paused")["is_paused"]
    assert ids(call("PATCH", f"{api}/dags", {"is_paused": False}, dag_id_pattern="fan"), "dags", "is_paused") == [False]


@both
def test_a_run_id_can_be_triggered_once(call, api):
    body = {"dag_run_id": f"once{api[-1]}", "logical_date": f"2024-03-0{api[-1]}T02:00:00+02:00", "note": "mine"}
    run = call("POST", f"{api}/dags/flow/dagRuns", body)
    assert run["logical_date"] == {V1: "2024-03-01T00:00:00+00:00", V2: "2024-03-02T00:00:00Z"}[api]
    assert (run["state"], run["note"]) == ("queued", "mine")
    call("POST", f"{api}/dags/flow/dagRuns", {"dag_run_id": body["dag_run_id"]}, status=409)


@both
def test_odd_values_in_a_conf_and_an_xcom_come_back_as_json(call, start, api):
    path, _ = start("flow", conf={"nan": float("nan"), "big": 10**30, "nul": "\0", "half\ud83d": "\ud83d"})
    conf = call("GET", api + path)["conf"]
    assert conf == {"nan": "NaN", "big": 10**30, "nul": "\0", "half\\ud83d": "\\ud83d"}
    entries = f"{api}{path}/taskInstances/first/xcomEntries"
    assert ids(call("GET", entries), "xcom_entries", "key") == ["return_value"]
    assert call("GET", f"{entries}/return_value", stringify=False)["value"] == {"nan": "NaN", "nul": "a\0b"}
    assert isinstance(call("GET", f"{entries}/return_value")["value"], str if api == V1 else dict)


def test_an_xcom_is_created_changed_and_deleted(call, start, site):
    path, run = start("flow")
    entries = f"{V2}{path}/taskInstances/last/xcomEntries"
    call("POST", entries, {"key": "a/b", "value": "x" * 100_000}, status=201)
    call("POST", entries, {"key": "a/b", "value": 1}, status=409)
    assert site.xcom(run, "last", "a/b") == "x" * 100_000
    assert call("PATCH", f"{entries}/a/b", {"value": [1]})["value"] == [1]
    call("DELETE", f"{entries}/a/b", status=204)
    call("GET", f"{entries}/a/b", status=404)


@both
def test_runs_and_instances_are_filtered(call, start, api):
    good = start("flow", logical_date=f"2024-02-0{api[-1]}T00:00:00Z")[1]
    path, bad = start("flow", conf={"fail": True})
    listed = call("GET", f"{api}/dags/~/dagRuns", state="failed", order_by="-id", limit=1, duration_gte=0)
    assert ids(listed, "dag_runs", "dag_run_id") == [bad.run_id]
    day = good.logical_date.isoformat()
    body = {"dag_ids": ["flow"], "execution_date_gte": day, "execution_date_lte": day}
    assert ids(call("POST", f"{api}/dags/~/dagRuns/list", body), "dag_runs", "dag_run_id") == [good.run_id]

    assert ids(call("GET", f"{api}{path}/taskInstances", state=["failed", "upstream_failed"])) == ["last", "shaky"]
    assert ids(call("GET", f"{api}{path}/taskInstances", queue="slow")) == ["shaky"]
    body = {"dag_run_ids": [bad.run_id], "state": ["success", None], "start_date_gte": "0001-01-01T00:00:00+14:00"}
    assert ids(call("POST", f"{api}/dags/~/dagRuns/~/taskInstances/list", body)) == ["first"]
    tries = call("GET", f"{api}{path}/taskInstances/shaky/tries")
    assert [(each["try_number"], each["state"]) for each in tries["task_instances"]] == [(1, "failed"), (2, "failed")]
    assert call("GET", f"{api}{path}/taskInstances/shaky/tries/1")["try_number"] == 1


def test_clearing_one_mapped_instance_runs_only_what_follows_it(call, start, site):
    path, run = start("fan")
    body = {"dag_run_id": run.run_id, "task_ids": [["each.a", 0]], "only_failed": False, "include_downstream": True}
    preview = call("POST", f"{V2}/dags/fan/clearTaskInstances", body)["task_instances"]
    assert [(each["task_id"], each["map_index"]) for each in preview] == [("each.a", 0), ("each.b", 0), ("join", -1)]
    assert site.read(runs.get, run.pk) == run
    call("POST", f"{V2}/dags/fan/clearTaskInstances", body | {"dry_run": False, "note": "again"})
    site.finished(run)
    mapped = call("GET", f"{V1}{path}/taskInstances/each.b/listMapped")
    assert (ids(mapped, field="try_number"), ids(mapped, field="note")) == ([2, 1, 1], ["again", None, None])
    assert call("GET", f"{V2}{path}/taskInstances/each.b/2")["map_index"] == 2
    call("GET", f"{V2}{path}/taskInstances/each.b", status=404)


def test_version_1_queues_a_cleared_run_only_when_asked_to(call, start, site):
    path, run = start("flow", conf={"fail": True})
    cleared = call("POST", f"{V1}/dags/flow/clearTaskInstances", {"dag_run_id": run.run_id, "dry_run": False})
    assert ids(cleared) == ["last", "shaky"]
    assert call("GET", V1 + path)["state"] == "failed"
    assert "has ended" in call("GET", f"{V1}{path}/taskInstances/shaky/dependencies")["dependencies"][0]["reason"]
    assert ids(call("POST", f"{V1}{path}/clear", {})) == ["first", "last", "shaky"]
    assert call("POST", f"{V1}{path}/clear", {"dry_run": False})["state"] == "queued"
    assert site.tasks(site.finished(run))["first"].try_number == 2


def test_marking_a_failed_task_lets_the_rest_run(call, start, site):
    path, run = start("flow", conf={"fail": True})
    assert ids(call("PATCH", f"{V2}{path}/taskInstances/shaky/dry_run", {"new_state": "success"})) == ["shaky"]
    call("PATCH", f"{V1}{path}/taskInstances/shaky", {"new_state": "success"})
    assert site.states(run)["shaky"] == "failed"
    (shaky,) = call("PATCH", f"{V2}{path}/taskInstances/shaky", {"new_state": "success", "note": "ok"})[
        "task_instances"
    ]
    assert (shaky["state"], shaky["note"]) == ("success", "ok")
    assert site.finished(run).state == "success"

    body = {"dag_run_id": run.run_id, "task_id": "shaky", "new_state": "skipped", "include_upstream": True}
    assert ids(call("POST", f"{V1}/dags/flow/updateTaskInstancesState", body | {"dry_run": False})) == [
        "first",
        "shaky",
    ]
    assert site.states(run) == {"first": "skipped", "shaky": "skipped", "last": "success"}


def test_a_run_is_marked_annotated_and_deleted(call, start):
    path, _ = start("flow")
    assert call("PATCH", f"{V1}{path}/setNote", {"note": "kept"})["note"] == "kept"
    changed = call("PATCH", V2 + path, {"state": "failed", "note": None})
    assert (changed["state"], changed["note"]) == ("failed", "kept")
    call("DELETE", V1 + path, status=204)
    call("GET", V2 + path, status=404)


def test_a_running_task_is_tailed_and_keeps_its_note(call, start, site):
    path, run = start("waiting", wait=False)
    instance = f"{path}/taskInstances/wait"
    site.wait(lambda: site.states(run)["wait"] == "running")
    begun = site.wait(lambda: "before" in str(log := call("GET", f"{V2}{instance}/logs/1")) and log)
    assert ids(call("GET", f"{V1}/dags/waiting/dagRuns/~/taskInstances", state="running")) == ["wait"]
    assert ids(call("GET", f"{V2}/dags/waiting/dagRuns", state="running"), "dag_runs", "dag_run_id") == [run.run_id]
    assert "waits for wait" in str(call("GET", f"{V2}{path}/taskInstances/then/dependencies"))
    call("PATCH", f"{V1}{instance}/setNote", {"note": "watching"})
    site.signal(run.run_id)
    site.finished(run)
    rest = call("GET", f"{V2}{instance}/logs/1", token=begun["continuation_token"])
    assert ({"event": "after"} in rest["content"], "before" in str(rest), rest["continuation_token"]) == (
        True,
        False,
        None,
    )
    assert site.tasks(run)["wait"].note == "watching"


def test_each_form_of_a_log_has_the_same_text(call, server, start, site):
    path, run = start("flow")
    log, text = f"{path}/taskInstances/first/logs/1", site.log(run, "first")
    assert server.get(V1 + log).text == text
    assert ast.literal_eval(call("GET", V1 + log)["content"])[0][1] == text
    events = call("GET", V2 + log)["content"]
    assert {"event": 'it\'s "quoted" \\ é'} in events
    lines = server.get(V2 + log, headers={"Accept": "application/x-ndjson"}).text.splitlines()
    assert [json.loads(line) for line in lines] == events


@pytest.mark.parametrize(
    ("api", "accept"),
    [(V1, "text/plain"), (V1, "application/json"), (V2, "application/json"), (V2, "application/x-ndjson")],
)
def test_a_huge_log_with_no_line_ends_is_not_held_in_memory(server, start, site, api, accept):
    path, run = start("flow")
    file = site.store.settings.log_folder / naming.log_name(site.tasks(run)["first"], 1)
    file.write_bytes(b"\xc6" + b"x" * 60_000_000)
    process, received = psutil.Process(server.process.pid), 0
    before = peak = process.memory_info().rss
    with server.stream("GET", f"{api}{path}/taskInstances/first/logs/1", headers={"Accept": accept}) as response:
        for piece in response.iter_bytes(1_000_000):
            received, peak = received + len(piece), max(peak, process.memory_info().rss)
    file.unlink()
    assert received > 60_000_000
    assert peak - before < 20_000_000


def test_a_backfill_is_previewed_paused_and_cancelled(call):
    body = {"dag_id": "daily", "from_date": "2024-01-01T00:00:00Z", "to_date": "2024-01-03T00:00:00Z"}
    assert call("POST", f"{V2}/backfills/dry_run", body)["total_entries"] == 3
    assert call("GET", f"{V2}/backfills", dag_id="daily")["backfills"] == []
    made = call("POST", f"{V2}/backfills", body | {"dag_run_conf": {"a": 1}, "max_active_runs": 1})
    assert (made["dag_run_conf"], made["max_active_runs"], made["completed_at"]) == ({"a": 1}, 1, None)
    path = f"{V2}/backfills/{made['id']}"
    assert [call("PUT", f"{path}/{how}")["is_paused"] for how in ("pause", "unpause")] == [True, False]
    assert call("PUT", f"{path}/cancel")["completed_at"]
    call("PUT", f"{path}/pause", status=409)
    assert ids(call("GET", f"{V2}/dags/daily/dagRuns", run_type="backfill"), "dag_runs", "state") == ["failed"] * 3
    call("POST", f"{V2}/backfills", body, status=409)
    assert ids(call("GET", f"{V2}/backfills"), "backfills", "id") == [made["id"]]


@both
def test_lists_keep_to_the_dags_that_the_caller_may_read(call, start, limited, api):
    start("flow")
    start("marker")
    for method, path, body, name in [
        ("GET", "/dags", None, "dags"),
        ("GET", "/dagStats", None, "dags"),
        ("GET", "/dags/~/dagRuns", None, "dag_runs"),
        ("POST", "/dags/~/dagRuns/list", {"dag_ids": ["flow", "marker"]}, "dag_runs"),
        ("GET", "/dags/~/dagRuns/~/taskInstances", None, "task_instances"),
        ("POST", "/dags/~/dagRuns/~/taskInstances/list", {}, "task_instances"),
    ]:
        assert set(ids(call(method, api + path, body, client=limited), name, "dag_id")) == {"marker"}, path
    assert call("GET", f"{api}/dags/~/dagRuns/~/taskInstances/~/xcomEntries", client=limited)["total_entries"] == 0
    assert call("GET", f"{V2}/dagTags", client=limited)["tags"] == []
    assert ids(
        call("PATCH", f"{api}/dags", {"is_paused": False}, client=limited, dag_id_pattern="~"), "dags", "dag_id"
    ) == ["marker"]
    call("GET", f"{api}/dagSources/marker", client=limited, status=403)


def test_a_clear_that_leads_into_another_dag_needs_access_to_it(call, start, site, limited):
    _, other = start("flow", logical_date="2024-06-01T00:00:00Z")
    path, run = start("marker", logical_date="2024-06-01T00:00:00Z")
    body = {"dag_run_id": run.run_id, "only_failed": False, "dry_run": False}
    assert (
        "flow" not in call("POST", f"{V2}/dags/marker/clearTaskInstances", body, client=limited, status=403)["detail"]
    )
    call("POST", f"{V1}{path}/clear", {"dry_run": False}, client=limited, status=403)
    assert (site.read(runs.get, run.pk), site.read(runs.get, other.pk)) == (run, other)
    assert ids(call("POST", f"{V2}/dags/marker/clearTaskInstances", body)) == ["mark", "last"]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@both
@pytest.mark.parametrize(
    ("method", "path", "given", "named"),
    [
        ("POST", "/dags/flwo/dagRuns", {}, "Did you mean 'flow'"),
        ("POST", "/dags/daily/dagRuns", {"dag_run_id": "a\0"}, "dag_run_id"),
        ("POST", "/dags/daily/dagRuns", {"dag_run_id": 5}, "dag_run_id"),
        ("POST", "/dags/daily/dagRuns", {"note": "\ud83d"}, "note"),
        ("POST", "/dags/daily/dagRuns", {"conf": [1]}, "conf"),
        ("POST", "/dags/daily/dagRuns", {"conf": nested(200)}, "conf"),
        ("POST", "/dags/daily/dagRuns", {"logical_date": "0001-01-01T00:00:00Z"}, "logical_date"),
        ("POST", "/dags/daily/dagRuns", {"logical_date": "9999-12-31T23:59:59Z"}, "logical_date"),
        ("POST", "/dags/daily/dagRuns", {"logical_date": "2024-01-01T00:00:00"}, "time zone"),
        ("POST", "/dags/daily/dagRuns", {"data_interval_start": "2024-01-01T00:00:00Z"}, "data_interval_end"),
        ("POST", "/dags/daily/dagRuns", {"drain_dag": True}, "drain_dag"),
        ("POST", "/dags/flow/clearTaskInstances", {"task_ids": []}, "task_ids"),
        ("POST", "/dags/flow/clearTaskInstances", {"dry_run": "no"}, "dry_run"),
        ("PATCH", "/dags/daily", {}, "is_paused"),
        ("GET", "/dags/flow/dagRuns", {"limit": 10**30}, "limit"),
        ("GET", "/dags/flow/dagRuns", {"order_by": "colour"}, "order_by"),
        ("GET", "/dags/flow/dagRuns", {"start_date_gte": "yesterday"}, "start_date_gte"),
        ("GET", "/dags/flow/dagRuns", {"cursor": "x"}, "cursor"),
        ("GET", "/dags/flow/tasks", {"colour": "x"}, "colour"),
        ("GET", f"/dags/flow/dagRuns/x/taskInstances/first/{10**30}", {}, "map_index"),
        ("GET", "/dags/flow/dagRuns/x/taskInstances/first/logs/1", {"token": "-1"}, "token"),
    ],
)
def test_bad_input_is_refused_by_name_and_changes_nothing(server, site, api, method, path, given, named):
    before = site.read(dags.get, "daily"), site.runs("daily")
    sent = {"params": given} if method == "GET" else {"content": json.dumps(given)}
    response = server.request(method, api + path, headers={"Content-Type": "application/json"}, **sent)
    assert response.is_client_error
    assert named in response.text
    assert (site.read(dags.get, "daily"), site.runs("daily")) == before
