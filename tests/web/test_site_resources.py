import pytest

from tradewind.model.records import Pool
from tradewind.service import audit, pools, roles

TEAMS = """
from airflow import Dataset
for team in ("ours", "theirs"):
    with DAG(team, schedule=None, start_date=START):
        py(f"{team}_task", outlets=[Dataset("shared"), Dataset(f"only_{team}")])
with DAG("theirs_next", schedule=[Dataset("shared")], start_date=START):
    EmptyOperator(task_id="read")
for team in ("ours", "theirs"):
    with DAG(f"{team}_waiting", schedule=[Dataset("shared"), Dataset("never")], start_date=START):
        EmptyOperator(task_id="read")
with DAG("heavy", schedule=None, start_date=START):
    for name in "ab":
        py(name, lambda: wait_for("go"), pool="small", pool_slots=2)
"""
OURS = ("ours", "ours_waiting", "ours_alone", "ours_mixed")


@pytest.fixture(scope="module")
def site(server):
    site = server.site
    assert server.get("/health").json()["scheduler"]["status"] == "unhealthy"
    site.dag("teams", TEAMS)
    files = {"alone": ["ours_alone"], "mixed": ["ours_mixed", "theirs_mixed"], "foreign": ["theirs_alone"]}
    for name, dag_ids in files.items():
        site.dag(name, "\n".join(f"{each} = DAG('{each}', schedule=None)" for each in dag_ids))
    site.start()
    for name, dag_ids in files.items():
        site.loaded(dag_ids[0])
        site.dag(name, "1 / 0")
    site.run("ours")
    site.run("theirs")
    site.wait(lambda: len(site.errors()) == 3 and site.runs("theirs_next"))
    return site


@pytest.fixture(scope="module")
def member(server, site):
    rights = [("can_read", resource) for resource in ("Datasets", "ImportError", "Audit Logs")]
    rights += [("can_delete", "Datasets"), ("can_edit", "DAG:ours_waiting")]
    site.do(roles.create, "Ours", rights + [("can_read", f"DAG:{dag_id}") for dag_id in OURS])
    return server.as_user("member", "Ours")


@pytest.mark.parametrize(("version", "kind"), [("v1", "dataset"), ("v2", "asset")])
def test_assets_and_events_are_those_of_the_dags_that_one_may_read(server, member, version, kind):
    path = f"/api/{version}/{kind}s"
    found = member.get(path)
    assert [each["uri"] for each in found.json()[f"{kind}s"]] == ["never", "only_ours", "shared"]
    events = member.get(f"{path}/events")
    assert (events.json()["total_entries"], server.get(f"{path}/events").json()["total_entries"]) == (2, 4)
    assert "theirs" not in found.text + events.text
    (hidden,) = server.get(path, params={"uri_pattern": "theirs"}).json()[f"{kind}s"]
    one = f"{path}/{hidden['uri' if version == 'v1' else 'id']}"
    assert (server.get(one).status_code, member.get(one).status_code) == (200, 404)
    assert member.get(f"{path}/events", params={f"{kind}_id": hidden["id"]}).json()["total_entries"] == 0


def test_discarding_queued_events_leaves_those_of_other_dags(server, member):
    def waiting(client):
        found = client.get("/api/v1/datasets/queuedEvent/shared").json().get("queued_events", [])
        return [each["dag_id"] for each in found if each["dag_id"].endswith("waiting")]

    assert waiting(member) == ["ours_waiting"]
    assert member.delete("/api/v1/datasets/queuedEvent/shared?before=2020-01-01").status_code == 404
    assert member.delete("/api/v1/datasets/queuedEvent/shared").status_code == 204
    assert waiting(server) == ["theirs_waiting"]


def test_an_import_error_is_shown_to_those_who_may_read_the_files_dags(server, member):
    def by_file(client):
        found = client.get("/api/v2/importErrors").json()["import_errors"]
        return {each["filename"].rpartition("/")[2]: each for each in found}

    traces = {name: "ZeroDivisionError" in each["stack_trace"] for name, each in by_file(member).items()}
    assert traces == {"alone.py": True, "mixed.py": False}
    assert member.get(f"/api/v1/importErrors/{by_file(server)['foreign.py']['import_error_id']}").status_code == 404


def test_the_event_log_leaves_out_dags_that_one_may_not_read(server, site, member):
    for dag_id in ("ours", "theirs", None):
        site.do(audit.record, "someone", f"poked_{dag_id}", dag_id=dag_id)

    def found(client, **query):
        return client.get("/api/v1/eventLogs", params={"owner": "someone", **query}).json()["event_logs"]

    assert [each["dag_id"] for each in found(member)] == ["ours", None]
    (hidden,) = found(server, excluded_events="poked_ours,poked_None")
    assert found(server, after=hidden["when"]) == found(server, included_events="poked_None") != []
    assert member.get(f"/api/v2/eventLogs/{hidden['event_log_id']}").status_code == 404


def test_a_pool_counts_slots_and_a_new_size_reaches_the_scheduler(server, site):
    def slots():
        pool = server.get("/api/v2/pools/small").json()
        return [pool[f"{kind}_slots"] for kind in ("running", "scheduled", "occupied", "open")]

    site.do(pools.put, Pool("small", 3))
    run = site.trigger("heavy")
    site.wait(lambda: slots() == [2, 2, 2, 1])
    server.patch("/api/v1/pools/small", json={"slots": 4}).raise_for_status()
    site.wait(lambda: slots() == [4, 0, 4, 0])
    site.signal("go")
    site.finished(run)
    assert slots() == [0, 0, 0, 4]


def test_the_default_pool_stays(server, site):
    assert server.delete("/api/v1/pools/default_pool").status_code == 400
    assert server.patch("/api/v2/pools/default_pool", json={"pool": "other"}).status_code == 400
    assert server.get("/api/v2/pools/default_pool").status_code == 200


@pytest.mark.parametrize("path", ["/health", "/api/v1/health", "/api/v2/monitor/health"])
def test_health_needs_no_login(server, site, path):
    health = server.visitor().get(path).json()
    assert (health["metadatabase"]["status"], health["scheduler"]["status"]) == ("healthy", "healthy")


@pytest.mark.parametrize("prefix", ["/api/v1", "/auth/fab/v1"])
def test_a_user_made_through_the_api_logs_in_until_the_password_changes(server, site, prefix):
    body = {"username": "ada", "password": "first one", "roles": [{"name": "viewer"}]}
    created = server.post(f"{prefix}/users", json=body)
    assert created.json()["roles"] == [{"name": "Viewer"}]
    assert server.post(f"{prefix}/users", json=body).status_code == 409
    ada = server.visitor(auth=("ada", "first one"))
    assert (ada.get("/api/v2/pools").status_code, ada.get(f"{prefix}/users").status_code) == (200, 403)
    server.patch(f"{prefix}/users/ada", json={"password": "second one"}).raise_for_status()
    assert ada.get("/api/v2/pools").status_code == 401
    seen = created.text + server.get(f"{prefix}/users").text + server.get("/api/v2/eventLogs").text
    assert not any(secret in seen for secret in ("first one", "second one", "argon2"))
    assert server.delete(f"{prefix}/users/ada").status_code == 204
