"""Each action, from its button through its preview to the store."""

import json
import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tradewind.model import values
from tradewind.model.access import EDIT, READ
from tradewind.model.states import TaskState
from tradewind.service import roles, tasks
from tradewind.store import dags

pytestmark = pytest.mark.xdist_group("pages")

CHAIN = """
def flaky():
    assert (NOTES / "{name}").exists(), "not mended yet"
with DAG("{name}", schedule=None):
    py("a") >> py("b", flaky) >> py("c")
"""
DAILY = """
with DAG("{name}", schedule="@daily", start_date=START, end_date=datetime(2024, 1, 3), is_paused_upon_creation=True):
    py("t", lambda ds: ds == "2024-01-01" or wait_for("{name}"))
"""
PARAMS = """
from airflow.models.param import Param
with DAG("{name}", schedule=None, params={{
    "size": Param(5, type="integer", minimum=1),
    "level": Param(1, enum=[1, 2], values_display={{"2": "High"}}),
    "shops": Param(["de"], type="array", examples=["de", "fr"]),
    "dry": True,
    "code": "007",
    "query": "\\nselect 1\\nfrom t",
    "maybe": Param(None, type=["null", "string"]),
    "options": {{"a": 1}},
    "since": datetime(2024, 1, 1),
}}):
    py("t")
"""


@pytest.fixture
def site(server):
    return server.site


@pytest.fixture
def make(site, request):
    """Writes a DAG that is named after the test, and gives its id."""

    def make(source, suffix=""):
        name = re.sub(r"\W", "_", request.node.name) + suffix
        site.dag(name, source.format(name=name))
        return site.loaded(name).spec.dag_id

    return make


@pytest.fixture
def failed(site, make):
    """Three runs in which `b` has failed."""
    name = make(CHAIN)
    dates = {f"r{day}": datetime(2024, 1, day, tzinfo=UTC) for day in (1, 2, 3)}
    return [site.run(name, run_id=run_id, logical_date=date) for run_id, date in dates.items()]


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def confirm(page):
    page.locator("[data-submit]").click()
    expect(page.locator("dialog")).to_have_count(0)


def touched(page):
    return page.locator(".touched .truncate:not(h3)")


def tries(site, run):
    return [each.try_number for each in site.tasks(site.finished(run)).values()]


def test_the_trigger_form_gives_each_param_its_own_type(site, page, make):
    name = make(PARAMS)
    page.goto(f"trigger?dag_id={name}")
    page.get_by_label("size").fill("0")
    expect(page.locator(".preview")).to_contain_text("0 is less than the minimum of 1")
    expect(page.locator("[data-submit]")).to_be_disabled()
    page.get_by_label("size").fill("7")
    page.get_by_label("level").select_option(label="High")
    page.get_by_label("shops").select_option(label=["de", "fr"])
    page.locator("dialog").get_by_label("dry").uncheck()
    page.get_by_text("Date, run id, conf and note").click()
    page.get_by_label("Logical date").fill("2024-03-01T10:00")
    page.get_by_label("Run id").fill("by hand")
    page.locator("[name=conf]").fill('{"more": 1,}')
    expect(page.locator(".preview")).to_contain_text("The conf cannot be read")
    page.locator("[name=conf]").fill('{"more": 1}')
    expect(page.locator(".preview")).to_contain_text("Its ds is 2024-03-01")
    assert site.runs(name) == []
    confirm(page)
    expect(page.locator(".summary .state")).to_have_text("Success")
    (run,) = site.runs(name)
    assert (run.run_id, run.triggered_by) == ("by hand", "admin")
    changed = {"size": 7, "level": 2, "shops": ["de", "fr"], "dry": False, "more": 1}
    kept = {"code": "007", "query": "\nselect 1\nfrom t", "maybe": None, "options": {"a": 1}}
    assert values.decode(run.conf) == changed | kept


def test_a_failure_is_mended_in_two_clicks(site, page, failed):
    site.signal(failed[0].dag_id)
    page.goto(f"dags/{failed[0].dag_id}/runs/r2")
    click(page, "Clear")
    expect(touched(page)).to_have_text(["b", "c"])
    confirm(page)
    expect(page.locator(".summary .state")).to_have_text("Success")
    assert [tries(site, run) for run in failed] == [[1, 1, 0], [1, 2, 1], [1, 1, 0]]


def test_a_clear_touches_exactly_what_its_preview_lists(site, page, failed):
    page.goto(f"dags/{failed[0].dag_id}/runs/r2")
    click(page, "Clear")
    for option, listed in [("Upstream", "abc"), ("Downstream", "ab"), ("Past", "abab"), ("Future", "ababab")]:
        page.get_by_label(option, exact=True).last.click()
        expect(touched(page)).to_have_text(list(listed))
    page.get_by_label("Past").uncheck()
    page.get_by_label("Failed only").check()
    expect(page.locator(".touched h3")).to_have_text([re.compile("r2$"), re.compile("r3$")])
    expect(touched(page)).to_have_text(["b", "b"])
    confirm(page)
    assert [tries(site, run) for run in failed] == [[1, 1, 0], [1, 2, 0], [1, 2, 0]]


def test_a_clear_whose_preview_is_out_of_date_is_refused(site, page, failed):
    page.expected_errors.append("409")
    page.goto(f"dags/{failed[0].dag_id}/runs/r1")
    click(page, "Clear run")
    expect(touched(page)).to_have_text(["b", "c"])
    site.do(tasks.mark, failed[0], "a", None, TaskState.FAILED)
    page.locator("[data-submit]").click()
    expect(page.get_by_role("alert")).to_contain_text("changed since the preview")
    expect(touched(page)).to_have_text(["a", "b", "c"])
    assert tries(site, failed[0]) == [1, 1, 0]
    confirm(page)
    assert tries(site, failed[0]) == [2, 2, 0]


def test_many_task_instances_are_marked_at_once(site, page, failed):
    page.goto(f"dags/{failed[0].dag_id}/tasks?state=failed")
    page.get_by_label("Select b").first.click()
    page.get_by_label("Select b").nth(1).click(modifiers=["Shift"])
    click(page, "Mark success")
    expect(page.locator(".touched small")).to_have_text(["becomes success", "runs again"] * 2)
    confirm(page)
    assert [site.finished(run).state for run in failed] == ["failed", "success", "success"]
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_group_stands_for_its_tasks_and_their_mapped_instances(server):
    target = json.dumps(["orders", "scheduled__2024-01-01T00:00:00+00:00", None, None, "transform"])
    preview = server.post("/actions/tasks/mark/preview", data={"target": target, "state": "failed"})
    assert "6 task instances will be marked failed" in preview.text


def test_many_runs_are_marked_noted_and_deleted_at_once(site, page, failed):
    name = failed[0].dag_id
    page.goto(f"dags/{name}/runs")
    page.get_by_label("Select all").check()
    click(page, "Mark success")
    expect(page.locator(".preview")).to_contain_text("3 runs will be marked success, which changes 6 task instances")
    confirm(page)
    expect(page.locator("tbody .state")).to_have_text(["Success"] * 3)
    page.get_by_label("Select all").check()
    click(page, "Note")
    page.locator("textarea").fill("Checked\nby hand")
    confirm(page)
    assert {run.note for run in site.runs(name)} == {"Checked\nby hand"}
    page.get_by_label("Select r1").check()
    page.get_by_label("Select r3").check()
    click(page, "Delete")
    confirm(page)
    assert [run.run_id for run in site.runs(name)] == ["r2"]


def test_a_task_instance_takes_a_note(site, page, failed):
    page.goto(f"dags/{failed[0].dag_id}/runs/r1")
    page.get_by_label("Select b").check()
    click(page, "Note")
    page.locator("textarea").fill("Known")
    confirm(page)
    assert [each.note for each in site.tasks(failed[0]).values()] == [None, "Known", None]


@pytest.mark.parametrize("skip", [False, True])
def test_unpausing_shows_the_missed_runs_and_can_skip_them(site, page, make, skip):
    name = make(DAILY)
    site.signal(name)
    page.goto(f"./?q={name}")
    page.get_by_role("switch").click()
    expect(touched(page)).to_have_text([f"2024-01-0{day} 00:00:00" for day in (1, 2, 3)])
    page.get_by_label("Skip the missed runs").set_checked(skip)
    confirm(page)
    expect(page.get_by_role("switch")).to_be_checked()
    site.wait(lambda: (last := site.read(dags.get, name).last) and last.start.day == 3)
    assert len(site.runs(name)) == (0 if skip else 3)


def test_the_switch_acts_at_once_where_nothing_would_start(site, page, make):
    name = make(CHAIN)
    page.goto(f"dags/{name}/runs")
    for paused in (True, False):
        page.get_by_role("switch").click()
        expect(page.get_by_role("switch")).to_be_checked(checked=not paused)
        assert site.read(dags.get, name).paused is paused


def test_many_dags_are_paused_triggered_and_deleted_at_once(site, page, make):
    names = [make(CHAIN, suffix) for suffix in "12"]
    page.goto(f"./?q={names[0][:-1]}")

    def on_all(action):
        page.get_by_label("Select all").check()
        page.get_by_role("toolbar").get_by_role("button", name=action, exact=True).click()
        expect(touched(page)).to_have_text(names)
        confirm(page)

    on_all("Pause")
    assert all(site.read(dags.get, name).paused for name in names)
    on_all("Trigger")
    expect(page.locator("tbody .state")).to_have_text(["Failed"] * 2)
    on_all("Delete")
    assert [site.runs(name) for name in names] == [[], []]


def test_a_backfill_is_previewed_followed_paused_and_cancelled(site, page, make):
    name = make(DAILY)
    page.goto(f"dags/{name}/runs")
    click(page, "Backfill")
    page.locator("[name=from]").fill("2024-01-04T00:00")
    page.locator("[name=to]").fill("2024-01-03T00:00")
    expect(page.locator(".preview")).to_contain_text("Swap them")
    page.locator("[name=from]").fill("2024-01-01T00:00")
    expect(page.locator(".touched small")).to_have_text(["is created"] * 3)
    confirm(page)
    expect(page.locator("tbody")).to_contain_text("1 of 3 runs succeeded")
    for button, state in [("Pause", "Paused"), ("Resume", "Running"), ("Cancel", "Failed")]:
        click(page, button)
        confirm(page)
        expect(page.locator("tbody .state")).to_have_text(state)
    page.locator("tbody a").click()
    expect(page.locator("tbody .state")).to_have_text(["Failed", "Failed", "Success"])


def test_an_action_is_audited_and_refused_whole_if_one_target_is_forbidden(server, site, make):
    ours, theirs = make(CHAIN, "1"), make(CHAIN, "2")
    site.do(roles.create, "Owner", [(READ, "DAGs"), (EDIT, f"DAG:{ours}")])
    client = server.as_user("owner", "Owner")

    def pause(*names):
        return client.post("/actions/dags/pause/confirm", data={"target": [json.dumps([each]) for each in names]})

    assert pause(ours, theirs).status_code == 403
    assert not site.read(dags.get, ours).paused
    assert pause(ours).status_code == 200
    (event,) = server.get("/api/v2/eventLogs", params={"dag_id": ours}).json()["event_logs"]
    assert (event["owner"], event["event"]) == ("owner", "pause")


@pytest.mark.parametrize("target", ["", "orders", "[]", "[1]", '["orders"]', '["orders", "none", "t"]'])
def test_a_target_that_names_nothing_is_refused(server, target):
    assert server.post("/actions/tasks/clear/confirm", data={"target": target}).status_code in (400, 404)


def previewed(server, action, **fields):
    """Gives what confirms the preview as it is now."""
    digest = re.search(r'name="previewed" value="(\d*)"', server.post(f"/actions/{action}/preview", data=fields).text)[
        1
    ]
    return lambda: server.post(f"/actions/{action}/confirm", data=fields | {"previewed": digest})


def test_marking_the_future_does_not_reach_a_run_that_came_after_the_preview(server, site, failed):
    name = failed[0].dag_id
    fields = {"target": json.dumps([name, "r1", "b"]), "state": "success", "future": "true"}
    stale = previewed(server, "tasks/mark", **fields)
    late = site.run(name, run_id="r4", logical_date=datetime(2024, 1, 4, tzinfo=UTC))
    assert stale().status_code == 409
    assert site.states(late)["b"] is TaskState.FAILED
    assert previewed(server, "tasks/mark", **fields)().status_code == 200


def test_a_backfill_is_refused_if_a_date_has_got_a_run_since_the_preview(server, site, make):
    name = make(DAILY)
    fields = {"target": json.dumps([name]), "from": "2024-01-01", "to": "2024-01-02", "reprocess": "completed"}
    stale = previewed(server, "backfills/start", **fields)
    site.trigger(name, logical_date=datetime(2024, 1, 1, tzinfo=UTC))
    assert stale().status_code == 409
    assert len(site.runs(name)) == 1


def test_a_note_on_no_instance_is_not_said_to_be_saved(server):
    fields = {"target": json.dumps(["wide", "first", "gone"]), "note": "Seen"}
    assert server.post("/actions/tasks/note/confirm", data=fields).status_code == 404
