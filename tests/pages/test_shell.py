"""What every page has: keys, themes, time zones, errors, live updates and Airflow's addresses."""

import re
from datetime import timedelta
from urllib.parse import quote, unquote

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE
from tradewind.model.schedules import Cron, Every, Span
from tradewind.model.spec import DagSpec
from tradewind.web.pages import words

pytestmark = pytest.mark.xdist_group("pages")

RUN_ID = "scheduled__2024-01-05T00:00:00+00:00"
RUN = f"dags/orders/runs/{RUN_ID}"
DATE = "execution_date=2024-01-05T00%3A00%3A00%2B00%3A00"
IN_QUERY = f"dag_run_id={quote(RUN_ID)}"


def test_the_jump_box_finds_dags_tasks_and_pages(page):
    page.goto("runs")
    for text, address in [("orde", "dags/orders"), ("search_i", "task=load.search_index"), ("backf", "backfills")]:
        page.keyboard.press("Control+k")
        page.keyboard.type(text)
        page.keyboard.press("Enter")
        page.wait_for_url(re.compile(f"{address}$"))


def test_a_list_can_be_worked_from_the_keyboard(page):
    page.goto("./")
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Go to Runs")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    page.keyboard.type("gr")
    page.wait_for_url("**/runs")
    page.keyboard.type("/orders 01-0")
    expect(page.locator("tbody tr")).to_have_count(9)
    page.locator("main").focus()
    page.keyboard.type("jjjkx")
    expect(page.get_by_role("toolbar")).to_contain_text("1 selected")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("2024-01-08")


def test_the_theme_follows_the_system_until_it_is_switched(open_page):
    page = open_page(color_scheme="dark")
    page.goto("runs")
    expect(page.locator(".sheet")).to_have_css("background-color", "rgb(19, 20, 23)")
    page.get_by_role("button", name="Switch theme").click()
    page.goto("backfills")
    expect(page.locator(".sheet")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_times_follow_the_chosen_zone_and_ds_does_not(page):
    page.goto(RUN)
    page.get_by_title("Time zone").click()
    page.keyboard.type("los angeles\n")
    expect(page.locator(".run-words")).to_contain_text(
        "Covers 2024-01-04 16:00:00 to 2024-01-05 16:00:00. Its ds is 2024-01-05, the date in UTC."
    )


@pytest.mark.parametrize("zone", ["Nowhere/Land", "../../x", "America", "%00"])
def test_a_zone_that_does_not_exist_falls_back(server, zone):
    assert 'data-zone="UTC"' in server.get("/runs", headers={"Cookie": f"tradewind_zone={zone}"}).text


def test_a_phone_has_a_menu_and_nothing_sticks_out(open_page):
    page = open_page(viewport={"width": 375, "height": 700})
    for address in ("./", "runs", "tasks", RUN):
        page.goto(address)
        for box in page.locator("html, main, .topbar, .table-wrap").all():
            assert box.evaluate("box => box.scrollWidth - box.clientWidth") == 0, address
    page.get_by_role("button", name="Menu").click()
    page.get_by_role("link", name="Backfills").click()
    expect(page.locator("h1")).to_have_text("Backfills")


@pytest.mark.parametrize(
    ("address", "status", "text"),
    [
        ("dags/ordes/runs", 404, "Did you mean 'orders'?"),
        ("nowhere/<b>", 404, "There is no page at /nowhere/<b>."),
        ("runs?state=lost", 400, "state"),
        ("runs?sort=colour", 400, "cannot be 'colour'"),
        ("variables", 403, "lacks can_read on Variables"),
    ],
)
def test_an_error_is_a_page_that_says_why(open_page, address, status, text):
    page = open_page("Viewer")
    page.expected_errors.append(str(status))
    assert page.goto(address).status == status
    expect(page.locator(".empty")).to_contain_text(text)
    expect(page.get_by_role("link", name="Runs")).to_be_visible()


def test_a_change_shows_without_a_reload_and_keeps_the_selection(server, page):
    site = server.site
    site.dag("lively", 'with DAG("lively", schedule=None): py("a", lambda: wait_for("lively")) >> py("b")')
    site.trigger("lively", run_id="..")
    page.goto("dags/lively/runs")
    page.get_by_role("link", name="..", exact=True).click()
    expect(page.locator("tbody .state")).to_have_text(["Running", "No status"])
    page.get_by_label("Select b").check()
    site.signal("lively")
    expect(page.locator("tbody .state, .summary .state")).to_have_text(["Success"] * 3)
    expect(page.get_by_label("Select b")).to_be_checked()


def test_a_page_whose_login_has_ended_asks_for_another(server, page):
    page.expected_errors.append("401")
    page.goto("runs")
    page.context.clear_cookies()
    server.add_user("newcomer")  # any change makes the page ask again
    expect(page.get_by_label("Password")).to_be_visible()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("home?search=ord", "?q=ord"),
        ("dags", ""),
        ("variable/list/", "variables"),
        ("dag_runs", "runs"),
        ("dags/orders/", "dags/orders"),
        ("dags/orders/grid", "dags/orders"),
        ("tree?dag_id=orders", "dags/orders"),
        ("trigger?dag_id=orders", "dags/orders?trigger=1"),
        ("dags/orders/grid?tab=graph", "dags/orders/graph"),
        (f"dags/orders/grid?{IN_QUERY}&task_id=notify", f"dags/orders?run={RUN_ID}&task=notify"),
        (f"dags/orders/grid?dag_run_id={RUN_ID}&tab=gantt", f"{RUN}/gantt"),
        (f"dags/orders/grid?{IN_QUERY}&task_id=t&map_index=2&tab=logs", f"{RUN}/tasks/t/mapped/2?tab=logs"),
        (f"dags/orders/graph?{DATE}", f"{RUN}/graph"),
        (f"log?{DATE}&task_id=notify&dag_id=orders&map_index=-1", f"{RUN}/tasks/notify?tab=logs"),
        (f"{RUN}/tasks/notify/rendered_templates", f"{RUN}/tasks/notify?tab=rendered"),
        (f"{RUN}/details", RUN),
        ("dags/orders/tasks/notify", "dags/orders/tasks?task=notify"),
    ],
)
def test_airflows_addresses_lead_to_ours(server, old, new):
    assert unquote(server.get(f"/{old}").headers["Location"]) == f"/team/{new}"


def test_a_log_url_lands_on_its_task_whatever_the_run_id(page):
    page.goto(f"dags/hostile/runs/{quote(HOSTILE, safe='')}/tasks/shout?try_number=1")
    expect(page.locator("h1 .crumb")).to_have_text(["DAGs", "hostile", HOSTILE, "shout"])


@pytest.mark.parametrize(
    ("schedule", "said"),
    [
        (Cron(("@hourly",)), "Hourly"),
        (Cron(("15 */4 * * *",)), "Every 4 hours at :15"),
        (Cron(("*/5 * * * 1-5",)), "Every 5 minutes, weekdays"),
        (Cron(("0 6,18 * * MON,7",), "Europe/Paris"), "Mondays and Sundays at 06:00 and 18:00 Europe/Paris"),
        (Cron(("30 2 1 * *",), 19800), "Monthly on day 1 at 02:30 UTC+5.5"),
        (Cron(("@yearly",)), "Every January 1 at 00:00 UTC"),
        (Cron(("*/7 * * * *",)), "Cron */7 * * * * UTC"),
        (Cron(("0 0 1 * 1",)), "Cron 0 0 1 * 1 UTC"),
        (Every(Span(timedelta(days=1).total_seconds())), "Every day"),
        (Every(Span(5400)), "Every 1 hour 30 minutes"),
        (Every(Span(calendar=(("months", 2),))), "Every 2 months"),
    ],
)
def test_schedules_are_put_in_words_only_where_the_words_are_true(schedule, said):
    assert words.schedule(DagSpec(dag_id="d", schedule=schedule)) == said


def test_scripts_and_templates_word_times_alike(page):
    seconds = [0, 0.25, 1, 9.99, 59, 61, 3599, 7260, 90000, 4e6, 7e7]
    page.goto("backfills")
    said = page.evaluate(
        """async (all) => {
            const core = await import(document.querySelector("script[src$='core.js']").src);
            return all.map((each) => [core.formatDuration(each), core.formatAgo(each), core.formatAgo(-each)]);
        }""",
        seconds,
    )
    assert said == [[words.duration(each), words.ago(each), words.ago(-each)] for each in seconds]
