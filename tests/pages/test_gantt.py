import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.xdist_group("pages")


def lane(page, task_id):
    return page.locator(f'a.lane[data-task="{task_id}"]')


def test_each_try_and_each_mapped_instance_has_a_bar_and_what_never_ran_has_none(page):
    page.goto("dags/orders/gantt")
    expect(lane(page, "load.warehouse").locator(".try.is-failed")).to_have_count(2)
    expect(lane(page, "transform.enrich")).to_have_count(4)
    expect(lane(page, "notify")).to_have_count(0)
    lane(page, "load.warehouse").click()
    expect(page.locator("#panel .error")).to_contain_text("too many clients")
    page.get_by_label("Every try").select_option("latest")
    expect(lane(page, "load.warehouse").locator(".try")).to_have_count(1)


def test_a_task_that_waits_for_a_slot_has_only_a_waiting_bar(page):
    page.goto("dags/waiting/runs/stuck/gantt")
    expect(lane(page, "starved").locator(".try")).to_have_count(0)
    waiting, running = lane(page, "starved").locator(".waiting"), lane(page, "hold").locator(".is-running.try")
    assert waiting.bounding_box()["width"] > running.bounding_box()["width"] / 2


def test_the_critical_path_goes_through_the_parent_that_ended_last(page, server):
    source = """
        with DAG("critical", schedule=None):
            py("first") >> [py("quick"), py("slow", lambda: wait_for("critical"))] >> py("last")
    """
    server.site.dag("critical", source)
    server.site.trigger("critical")
    page.goto("dags/critical/gantt")
    expect(lane(page, "quick").locator(".try.is-success")).to_have_count(1)
    server.site.signal("critical")
    page.get_by_label("Every try").select_option("critical")
    expect(page.locator("a.lane .truncate")).to_have_text(["first", "slow", "last"])


def test_a_dag_that_has_not_run_says_so(page):
    page.goto("dags/inventory_sync/gantt")
    expect(page.get_by_text("This DAG has not run")).to_be_visible()
