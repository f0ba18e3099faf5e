import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE

pytestmark = pytest.mark.xdist_group("pages")

FAILED_RUN = "scheduled__2024-01-12T00:00:00+00:00"


def row(page, task_id):
    return page.locator(f'#grid-body [data-key="{task_id}"]')


def cells(page, task_id):
    return row(page, task_id).locator(".cell")


def test_each_cell_has_its_state_and_groups_and_mapped_tasks_are_summed_up(page):
    page.goto("dags/orders")
    expect(cells(page, "load.warehouse")).to_have_count(12)
    states = cells(page, "load.warehouse").evaluate_all("cells => cells.map(cell => cell.ariaLabel)")
    assert [day for day, state in enumerate(states, 1) if state == "failed"] == [5, 12]
    expect(cells(page, "load").last).to_have_attribute("aria-label", "1 failed, 1 success")
    expect(cells(page, "transform.enrich").last).to_have_text("4")


def test_a_cell_opens_its_error_and_log_beside_the_grid_at_an_address_of_its_own(page):
    page.goto("dags/orders")
    cells(page, "load.warehouse").last.click()
    expect(page.locator("#panel .error")).to_contain_text("too many clients")
    page.reload()
    expect(page.locator("#panel .log")).to_contain_text("Copying 48,211 rows")
    expect(cells(page, "load.warehouse").last).to_have_attribute("aria-selected", "true")
    page.keyboard.press("Escape")
    expect(page.locator("#panel")).to_be_hidden()
    assert page.url.endswith("/dags/orders")


def test_runs_groups_and_mapped_tasks_list_their_most_urgent_instances_first(page):
    page.goto("dags/orders")
    page.locator("#grid-head .run").last.click()
    expect(page.locator("#panel .run-words")).to_contain_text("2024-01-12")
    expect(page.locator("#panel .members li").first).to_contain_text("load.warehouse")
    cells(page, "extract").last.click()
    expect(page.locator("#panel .members li")).to_have_count(3)
    cells(page, "transform.enrich").last.click()
    expect(page.locator("#panel .members li")).to_have_count(4)


def test_the_arrow_keys_move_the_selection(page):
    page.goto(f"dags/orders?run={quote(FAILED_RUN)}&task=load")
    page.locator("#grid").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#panel header")).to_contain_text(re.compile(r"load\.warehouse\s+scheduled__2024-01-11"))


def test_a_large_dag_begins_folded_and_only_the_rows_in_view_exist(page):
    page.goto("dags/wide")
    rows = page.locator("#grid-body [role=row]")
    expect(rows).to_have_count(10)
    page.get_by_role("button", name="schema_3").click()
    expect(row(page, "schema_3.snapshot")).to_be_visible()
    page.get_by_role("button", name="Unfold all").click()
    page.locator("#grid").evaluate("grid => { grid.scrollTop = grid.scrollHeight; }")
    expect(row(page, "schema_9.replicate_customer_table_28")).to_be_in_viewport()
    assert rows.count() < 100
    page.get_by_label("Filter tasks").fill("9.SNAP")
    expect(rows.locator(".name")).to_have_text(["schema_9", "snapshot"])


def test_runs_can_be_filtered_and_paged_and_an_old_run_is_found_by_its_address(page):
    page.goto("dags/orders")
    columns = page.locator("#grid-head .cell")
    page.get_by_label("State", exact=True).select_option("failed")
    expect(columns).to_have_count(2)
    page.goto("dags/orders?limit=3&run=" + quote("scheduled__2024-01-05T00:00:00+00:00"))
    expect(columns.last).to_have_attribute("aria-selected", "true")
    page.get_by_role("button", name="Older").click()
    expect(columns).to_have_count(2)
    page.get_by_role("button", name="Latest").click()
    expect(columns.last).to_have_attribute("aria-label", f"{FAILED_RUN}: failed")


def test_new_runs_states_and_versions_appear_by_themselves_and_old_tasks_stay(page, server):
    site = server.site
    site.dag("grid_live", 'with DAG("grid_live", schedule=None): py("old", lambda: wait_for("grid_live"))')
    site.loaded("grid_live")
    page.goto("dags/grid_live")
    expect(page.get_by_text("No runs to show")).to_be_visible()
    site.trigger("grid_live")
    expect(cells(page, "old")).to_have_attribute("aria-label", "running")
    cells(page, "old").click()
    expect(page.locator("#panel .state")).to_have_text("Running")
    site.signal("grid_live")
    expect(page.locator("#panel .state")).to_have_text("Success")
    site.dag("grid_live", 'with DAG("grid_live", schedule=None): py("new")')
    expect(cells(page, "new")).to_have_attribute("aria-label", "no instance")
    expect(row(page, "old").locator(".gone")).to_be_visible()
    expect(cells(page, "old")).to_have_attribute("aria-label", "success")


def test_markup_in_a_run_id_and_a_log_stays_text_and_a_viewer_is_offered_no_change(open_page):
    page = open_page("Viewer")
    page.goto("dags/hostile")
    cells(page, "shout").click()
    expect(page.locator("#panel header")).to_contain_text(HOSTILE)
    expect(page.locator("#panel .log")).to_contain_text(HOSTILE)
    expect(page.locator("main img, #panel [data-dialog]")).to_have_count(0)


def test_a_failed_cell_is_cleared_from_beside_the_grid_and_runs_again(page, server):
    site = server.site
    site.dag("grid_fix", 'with DAG("grid_fix", schedule=None): py("read", lambda: (NOTES / "grid_fix").read_text())')
    site.run("grid_fix")
    page.goto("dags/grid_fix")
    page.get_by_role("gridcell", name="failed", exact=True).click()
    site.signal("grid_fix")
    page.locator("#panel").get_by_role("button", name="Clear").click()
    page.locator("dialog [data-submit]").click()
    expect(cells(page, "read")).to_have_attribute("aria-label", "success")
    expect(page.locator("#panel .log")).to_contain_text("try 2")
