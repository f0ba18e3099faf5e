"""The list of DAGs, and the lists of runs and task instances."""

import re

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE
from tests.server import PASSWORD, Server
from tradewind.model.access import READ
from tradewind.service import roles

pytestmark = pytest.mark.xdist_group("pages")


def row(page, dag_id):
    return page.locator(f"tr[data-key='{dag_id}']")


def names(page):
    return page.locator("tbody .name > a:first-child")


def test_what_needs_attention_comes_first(page):
    page.goto("./?tag=core")
    expect(page.get_by_label("Needs attention")).to_contain_text("did not load")
    page.goto("./?q=o")
    listed = names(page).all_inner_texts()
    assert listed.index("orders") < listed.index("customer_churn_training")
    row(page, "orders").get_by_text("Failed at load.warehouse").click()
    expect(page.locator(".failure")).to_contain_text("refused the connection")


def test_a_row_shows_the_schedule_in_words_and_a_bar_for_each_run(page):
    page.goto("./?q=orders")
    expect(row(page, "orders")).to_contain_text("Daily at 00:00 UTC")
    expect(row(page, "orders").locator(".bars a")).to_have_count(12)
    row(page, "orders").locator(".bars .is-failed").first.click()
    expect(page.locator(".run-words")).to_contain_text(
        "Covers 2024-01-05 00:00:00 to 2024-01-06 00:00:00. Its ds is 2024-01-05."
    )


def test_filters_apply_as_they_are_typed_and_are_kept_in_the_address(page):
    page.goto("./")
    page.get_by_label("Any tag").select_option("finance")
    expect(names(page)).to_have_text(["orders", "reports"])
    page.get_by_label("Any owner").select_option("analytics")
    expect(names(page)).to_have_text(["reports"])
    page.get_by_label("Any owner").select_option("")
    page.get_by_label("Search DAGs").fill("ORD")
    expect(names(page)).to_have_text(["orders"])
    page.reload()
    expect(names(page)).to_have_text(["orders"])
    page.get_by_role("link", name=re.compile("^Paused")).click()
    expect(page.get_by_text("No DAG matches")).to_be_visible()


@pytest.mark.parametrize("text", ["%", "o_ders"])
def test_a_search_has_no_wildcards(page, text):
    page.goto("./")
    page.get_by_label("Search DAGs").fill(text)
    expect(page.get_by_text("No DAG matches")).to_be_visible()


def test_runs_can_be_filtered_and_sorted(page):
    page.goto("dags/orders/runs")
    page.get_by_label("Any state").select_option("failed")
    expect(page.locator("tbody .grow")).to_have_text([re.compile("01-12T"), re.compile("01-05T")])
    page.get_by_role("link", name="Logical date").click()
    expect(page.locator("tbody .grow")).to_have_text([re.compile("01-05T"), re.compile("01-12T")])


def test_task_instances_come_in_pages_that_end(page):
    page.goto("tasks?q=wide+schema_&page=5")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".pager")).to_contain_text(re.compile("251.300"))
    expect(page.locator("tbody tr")).to_have_count(50)
    expect(page.get_by_role("link", name="Next")).to_have_count(0)


def test_hostile_text_stays_text(page):
    page.goto("./?q=hostile")
    row(page, "hostile").locator(".tag").click()
    expect(names(page)).to_have_text(["hostile"])
    row(page, "hostile").get_by_text("Success", exact=True).click()
    expect(page.locator("h1 .crumb").last).to_have_text(HOSTILE)
    expect(page.locator(".note")).to_have_text(HOSTILE)
    page.get_by_role("button", name="Clear run").click()
    expect(page.locator(".touched h3")).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")
    page.get_by_label("More for this run").click()
    page.get_by_role("button", name="Trigger with this conf").click()
    expect(page.locator("dialog").get_by_label(HOSTILE)).to_have_value(HOSTILE)
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_viewer_is_offered_nothing_that_changes_anything(open_page):
    page = open_page("Viewer")
    for address in ("./", "runs", "tasks", "dags/orders/runs/scheduled__2024-01-12T00:00:00+00:00"):
        page.goto(address)
        expect(page.locator("tbody tr").first).to_be_visible()
        expect(page.locator("[data-dialog], [data-select], [data-post]:enabled")).to_have_count(0)
    expect(page.get_by_role("link", name="Connections")).to_have_count(0)


def test_lists_keep_to_the_dags_that_one_may_read(server):
    parts = ["DAG:reports", "DAG Runs", "Task Instances"]
    server.site.do(roles.create, "Reporter", [(READ, each) for each in parts])
    client = server.as_user("reporter", "Reporter")
    for address in ("/", "/runs", "/tasks", "/jump", "/runs?dag_id=waiting", "/jump?dag=waiting&q=s"):
        text = client.get(address).text
        assert "dags/reports" in text
        assert not re.search("dags/(orders|waiting)|data-platform|growth", text), address


def test_a_new_site_says_what_to_do(site, open_page):
    with Server(site) as server:
        page = open_page(None)
        page.goto(f"{server.url}/runs?state=failed")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Any state")).to_have_value("failed")
        page.get_by_role("link", name="DAGs", exact=True).click()
        expect(page.get_by_text(f"Put a DAG file in {site.dags}")).to_be_visible()
        expect(page.get_by_text("No scheduler is running")).to_be_visible()

        site.dag("first", 'with DAG("first", schedule=None): py("t")')
        scheduler = site.start()
        expect(names(page)).to_have_text(["first"])
        expect(page.get_by_text("No scheduler is running")).to_have_count(0)

        def beat():
            return server.get("/health").json()["scheduler"]["latest_scheduler_heartbeat"]

        def idle_for_a_heartbeat():
            mark, before = server.get("/changes").text, beat()
            site.wait(lambda: beat() != before)
            return server.get("/changes").text == mark

        site.wait(idle_for_a_heartbeat)
        site.stop(scheduler)
        expect(page.get_by_text("No scheduler is running")).to_be_visible()
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_label("Password")).to_be_visible()
