"""The calendar, the charts of durations, and datasets."""

import re

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE

pytestmark = pytest.mark.xdist_group("pages")


def test_the_calendar_marks_each_day_and_lists_its_runs(page):
    page.goto("dags/orders/calendar?year=2024")
    expect(page.locator(".day.is-success")).to_have_count(10)
    expect(page.locator(".day.is-failed:has(.glyph)")).to_have_text(["5", "12"])
    page.get_by_label("2024-01-05: 1 failed").click()
    expect(page.locator(".day-run")).to_contain_text(["scheduled__2024-01-05"])
    page.get_by_label("Previous year").click()
    expect(page.get_by_text("No runs on this day")).to_be_visible()


def test_the_calendars_days_are_those_of_the_viewers_time_zone(server, page):
    page.context.add_cookies([{"name": "tradewind_zone", "value": "America/New_York", "url": server.url}])
    page.goto("dags/orders/calendar?day=2024-01-04")
    expect(page.locator(".day.is-failed")).to_have_text(["4", "11"])
    expect(page.locator(".day-run b")).to_have_text(["19:00"])


@pytest.mark.parametrize(
    ("name", "schedule", "days"),
    [("minutely", '"* * * * *"', range(1, 11)), ("stepped", "timedelta(days=3)", [1, 4, 7, 10])],
)
def test_the_calendar_shows_the_days_that_will_have_runs(server, page, name, schedule, days):
    dates = "start_date=datetime(2100, 3, 1), end_date=datetime(2100, 3, 10)"
    server.site.dag(name, f'with DAG("{name}", schedule={schedule}, {dates}): EmptyOperator(task_id="a")')
    server.site.wait(lambda: server.site.loaded(name).next)
    page.goto(f"dags/{name}/calendar?year=2100")
    expect(page.locator(".month .planned")).to_have_text([str(day) for day in days])


def test_durations_chart_the_runs_and_then_one_task(page):
    page.goto("dags/orders/durations")
    expect(page.locator(".chart .bar")).to_have_count(12)
    expect(page.locator(".chart .cross")).to_have_count(2)
    page.get_by_role("link", name="transform.enrich").click()
    expect(page.locator(".card h2")).to_have_text("transform.enrich")
    page.locator(".chart a").first.click()
    expect(page).to_have_url(re.compile(r"run=scheduled__2024-01-01.*task=transform\.enrich"))


def test_a_task_has_no_duration_in_a_run_that_never_reached_it(page):
    page.goto("dags/orders/durations?task=notify")
    expect(page.locator(".chart .bar")).to_have_count(10)


def test_durations_wait_for_a_run_to_end(page):
    page.goto("dags/waiting/durations")
    expect(page.get_by_text("No run has ended yet")).to_be_visible()


def test_a_datasets_graph_and_events_lead_from_its_producer_to_its_consumer(server, page):
    source = f"""
from airflow.datasets import Dataset
feed = Dataset(name={HOSTILE + "feed"!r}, uri="s3://lake/feed")
with DAG("feeder", schedule=None): py("write", outlets=[feed])
with DAG("eater", schedule=[feed], start_date=START): EmptyOperator(task_id="read")
"""
    server.site.dag("feeding", source)
    server.site.loaded("eater")
    page.goto("datasets?q=lake/feed")
    expect(page.locator("tbody tr")).to_contain_text([HOSTILE])
    page.locator(".lineage a.dataset:not(.unmatched)").click()
    expect(page.locator(".lineage a.dag text")).to_have_text(["feeder", "eater"])
    expect(page.locator(".lineage .flow")).to_have_count(2)
    server.site.run("feeder")
    expect(page.locator("tbody tr")).to_contain_text([re.compile(r"feeder . write\s+eater")])
    expect(page.locator(".lineage a.dag.is-success")).to_have_count(2)

    page.get_by_role("button", name="Record an update").click()
    page.locator("dialog [name=extra]").fill('{"rows": "<b>7</b>"}')
    page.locator("dialog [data-submit]").click()
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"A person.*eater.*<b>7</b>", re.S))


def test_a_task_that_has_slowed_says_so_in_words(server, page):
    server.site.dag(
        "slowing", 'with DAG("slowing", schedule=None): py("a", lambda run_id: time.sleep(int(run_id) // 3))'
    )
    for run_id in "123":
        server.site.run("slowing", run_id=run_id)
    page.goto("dags/slowing/durations")
    expect(page.locator("td.slower")).to_contain_text("slower, +")
