"""A DAG's code, its versions and its documentation, and load errors."""

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE
from tests.server import PASSWORD
from tradewind.service import roles
from tradewind.store import versions
from tradewind.web.pages import markup

pytestmark = pytest.mark.xdist_group("pages")


@pytest.fixture(scope="module")
def revised(server):
    """A DAG with two versions, and a run of the first."""
    site = server.site
    source = 'with DAG("revised", schedule=None):\n    EmptyOperator(task_id="{}")  # {}\n'
    site.dag("revised", source.format("before", HOSTILE))
    site.run("revised", run_id="old")
    site.dag("revised", source.format("after", ""))
    site.wait(lambda: site.read(versions.latest, "revised") == 2)


def test_a_run_shows_the_code_that_it_ran_and_the_dag_its_latest(revised, page):
    page.goto("dags/revised/runs/old/code")
    expect(page.locator(".source")).to_contain_text(f'"before")  # {HOSTILE}')
    expect(page.locator(".source .t-k").last).to_have_text("with")
    page.goto("dags/revised/code")
    expect(page.locator(".source")).to_contain_text('"after"')
    page.get_by_role("link", name="Version 1").click()
    expect(page.locator(".source")).to_contain_text('"before"')


def test_the_changes_between_versions_name_the_lines_and_the_tasks(revised, page):
    page.goto("dags/revised/code")
    page.get_by_role("link", name="Changes").click()
    expect(page.locator(".diff .removed")).to_contain_text([f'"before")  # {HOSTILE}'])
    expect(page.locator(".diff .added")).to_contain_text(['"after"'])
    expect(page.locator(".code-view dd")).to_have_text(["after", "before"])


def test_code_is_withheld_from_someone_who_may_not_read_all_the_dags_in_its_file(server):
    server.site.dag("pair", 'with DAG("mine", schedule=None): pass\nwith DAG("theirs", schedule=None): pass')
    server.site.loaded("theirs")
    server.site.do(roles.create, "Mine", [("can_read", each) for each in ("DAG:mine", "DAG Code", "ImportError")])
    server.add_user("narrow", "Mine")
    narrow = server.visitor(auth=("narrow", PASSWORD))
    assert narrow.get("dags/mine/details").status_code == 200
    assert narrow.get("dags/mine/code").status_code == 403
    assert "Every file loads" in narrow.get("errors").text


def test_a_load_error_comes_and_goes_without_a_reload(server, page):
    page.goto("errors?q=typo.py")
    expect(page.get_by_text("No load error matches")).to_be_visible()
    file = server.site.dag("typo", f"raise ValueError({HOSTILE!r})")
    expect(page.locator(".cause")).to_contain_text(HOSTILE)
    expect(page.locator(".load-error pre")).to_contain_text("raise ValueError")
    file.unlink()
    expect(page.locator(".load-error")).to_have_count(0)


def test_details_show_the_markdown_of_a_dag_and_its_tasks_with_markup_as_text(server, page):
    docs = f"""
        # Guide

        {HOSTILE}

        | a |
        |--:|
        | 1 |

        [run](javascript:alert(1)) ![chart](https://example.com/c.png)
    """
    source = f"""
with DAG("documented", schedule=None, doc_md={docs!r}, owner_links={{"airflow": "javascript:alert(1)"}}):
    EmptyOperator(task_id="told", doc_md="Uses **care**")
"""
    server.site.dag("documented", source)
    server.site.loaded("documented")
    page.goto("dags/documented/details")
    prose = page.locator(".prose").first
    expect(prose.locator("h1")).to_have_text("Guide")
    expect(prose).to_contain_text(HOSTILE)
    expect(prose.locator("td")).to_have_css("text-align", "right")
    expect(prose.locator("a")).to_have_text(["chart"])
    expect(page.locator("main img, a[href^=javascript]")).to_have_count(0)
    page.locator("summary", has_text="told").click()
    expect(page.locator(".task strong")).to_have_text("care")


@pytest.mark.parametrize("language", ["", "python", "no-such-language", '"><img>'])
def test_a_block_of_code_stays_text_in_any_language(language):
    html = markup.markdown(f"```{language}\n<img src=x>\n```")
    assert "<pre><code" in html and "img" in html and "<img" not in html


def test_highlighting_keeps_each_line_at_its_number():
    lines = markup.highlight('\n\nx = """a\r\n\x0cb\u2028"""\n\ny', "python")
    assert [line.striptags() for line in lines] == ["", "", 'x = """a', 'b """', "", "y"]
