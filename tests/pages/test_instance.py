import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE
from tradewind.model.access import READ, Permission, Role
from tradewind.store import roles

pytestmark = pytest.mark.xdist_group("pages")

TASKS = "dags/orders/runs/scheduled__2024-01-12T00:00:00+00:00/tasks"
LONG = "dags/chatty/runs/one/tasks/long"


@pytest.fixture(scope="module")
def chatty(server):
    source = """
        def long():
            print("\\n".join(f"line {n} of a long log{', Größe' if n % 40_000 == 7 else ''}" for n in range(100_000)))
            raise ValueError("the cause")
        def afterwards(context):
            print("tidying up\\n" * 20_000)
        with DAG("chatty", schedule=None):
            py("long", long, on_failure_callback=afterwards)
            py("odd", lambda: os.write(1, b"\\xc6 \\x1b[31mred\\x1b[0m\\n[2024-99-99T00:00:00.000Z] INFO - x\\n"))
            py("big", lambda: "x" * 100_000)
    """
    server.site.dag("chatty", source)
    return server.site.run("chatty", run_id="one")


def test_each_try_has_its_own_log(page):
    page.goto(f"{TASKS}/load.warehouse")
    expect(page.locator("#log")).to_contain_text("try 2 of 2")
    page.get_by_role("link", name="Try 1").click()
    expect(page.locator("#log")).to_contain_text("try 1 of 2")
    expect(page.locator(".level-cause")).to_contain_text("too many clients")


def test_a_long_log_opens_at_its_error_and_is_searched_and_downloaded_whole(page, server, chatty):
    page.goto(LONG)
    expect(page.locator(".pointed")).to_contain_text("The task failed.")
    expect(page.locator(".level-cause")).to_be_in_viewport()
    assert page.locator(".line").count() < 10_000
    page.get_by_label("Search the whole log").fill("GRÖßE")
    expect(page.locator("#log-found")).to_have_text("1 of 3")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".pointed")).to_have_text("line 80007 of a long log, Größe")
    expect(page.locator(".pointed")).to_be_in_viewport()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert Path(download.value.path()).read_text() == server.site.log(chatty, "long")


def test_scrolling_a_long_log_loses_and_repeats_no_line_and_keeps_few(page, chatty):
    page.goto(LONG)
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".line").first).to_contain_text("Starting long")
    for _ in range(6):
        end = page.locator(".log-page").last.get_attribute("data-end")
        page.locator("#log").evaluate("log => { log.scrollTop = log.scrollHeight; }")
        expect(page.locator(f'.log-page[data-start="{end}"]')).to_be_attached()
    numbers = [int(text.split()[1]) for text in page.locator(".line").all_text_contents()]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert 0 < numbers[0] < 15_000 < numbers[-1]


def test_stray_bytes_colours_and_false_stamps_are_shown_as_text(page, chatty):
    page.goto("dags/chatty/runs/one/tasks/odd")
    expect(page.locator("#log")).to_contain_text("\\xc6 red[2024-99-99T00:00:00.000Z] INFO - x")


def test_the_log_is_followed_from_before_the_first_try_into_the_second(page, server):
    source = """
        def talk(ti):
            print("early", flush=True)
            wait_for("tail_more")
            print("later", flush=True)
            wait_for("tail_end")
            assert ti.try_number == 2
        with DAG("tail", schedule=None):
            py("gate", lambda: wait_for("tail_go")) >> py("talk", talk, retries=1, retry_delay=timedelta(0))
    """
    server.site.dag("tail", source)
    server.site.trigger("tail", run_id="one")
    page.goto("dags/tail/runs/one/tasks/talk")
    expect(page.locator(".why")).to_contain_text("waits for gate")
    expect(page.get_by_text("Nothing has been logged")).to_be_visible()
    for name, text in [("tail_go", "early"), ("tail_more", "later"), ("tail_end", "try 2 of 2")]:
        server.site.signal(name)
        expect(page.locator("#log")).to_contain_text(text)
    expect(page.locator("#instance .state")).to_have_text("Success")
    expect(page.locator("#log-live")).to_be_hidden()


def test_a_task_says_which_pool_it_waits_for(page):
    page.goto("dags/waiting/runs/stuck/tasks/starved?tab=details")
    expect(page.locator(".why")).to_contain_text("drained")


def test_rendered_templates_are_shown(page):
    page.goto(f"{TASKS}/extract.shop?tab=rendered")
    expect(page.locator(".value", has_text="bash_command")).to_contain_text("Reading shop for 2024-01-12")


def test_a_mapped_task_lists_its_instances_and_each_has_its_own_xcoms(page):
    page.goto(f"{TASKS}/transform.enrich")
    page.get_by_role("link", name="2", exact=True).click()
    page.get_by_role("link", name="XComs").click()
    expect(page.locator(".value pre")).to_contain_text('"country": "es"')


def test_a_large_xcom_is_offered_as_a_file(page, chatty):
    page.goto("dags/chatty/runs/one/tasks/big?tab=xcom")
    with page.expect_download() as download:
        page.get_by_role("link", name="Download it").click()
    assert json.loads(Path(download.value.path()).read_text()) == "x" * 100_000


def test_markup_stays_text_on_every_tab(page):
    page.goto("dags/hostile")
    page.locator("#grid-body .cell").click()
    page.get_by_role("link", name="Whole log").click()
    for tab, shown in [("Log", "#log"), ("XComs", ".value"), ("Details", ".prose")]:
        page.locator("#instance").get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(shown)).to_contain_text(HOSTILE[:36])
        expect(page.locator("main img")).to_have_count(0)


def test_a_try_that_does_not_exist_is_named(server):
    reply = server.get(f"/{TASKS}/load.warehouse?try_number=3")
    assert (reply.status_code, "has no try 3" in reply.text) == (404, True)


def test_logs_and_xcoms_are_kept_from_a_user_who_may_see_only_states(server):
    granted = tuple(Permission(READ, each) for each in ("DAGs", "DAG Runs", "Task Instances"))
    server.site.do(roles.put, Role("States", granted))
    user, task = server.as_user("states", "States"), f"/{TASKS}/load.warehouse"
    panel = f"/{TASKS.removesuffix('tasks')}panel?task=load.warehouse"
    assert "Copying" in server.get(panel).text
    for address in (task, panel):
        assert "too many clients" in server.get(address).text
        assert "failed" in (text := user.get(address).text) and "too many clients" not in text and "Copying" not in text
    for rest in ("?tab=logs", "?tab=xcom", "/log", "/log/matches?q=a", "/log/download", "/xcom?key=return_value"):
        assert user.get(task + rest).status_code == 403
