import re

import pytest
from playwright.sync_api import expect

from tests.pages.world import HOSTILE

pytestmark = pytest.mark.xdist_group("pages")


def node(page, key):
    return page.locator(f'.node[data-key="{key}"]')


def keys(page, selector):
    return set(page.locator(selector).evaluate_all("nodes => nodes.map(node => node.dataset.key)"))


def drag(page, box, right, down):
    x, y = box["x"] + 8, box["y"] + 8
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + right, y + down, steps=3)
    page.mouse.up()


def test_a_node_shows_its_state_and_selecting_it_traces_what_is_before_and_after(page):
    page.goto("dags/orders/graph")
    expect(node(page, "load.warehouse")).to_have_attribute("data-state", "failed")
    expect(node(page, "transform.enrich")).to_contain_text("4 success")
    expect(page.locator(".link text").first).to_contain_text("clean rows")
    node(page, "extract.shop").click()
    expect(page.locator("#panel h2")).to_have_text("extract.shop")
    assert keys(page, ".node.upstream") == {"start"}
    assert keys(page, ".node:not(.upstream, .downstream, .selected)") == {"extract.payments", "extract.refunds"}


def test_a_folded_group_takes_the_edges_and_states_of_its_tasks_and_stays_folded(page):
    page.goto("dags/orders/graph")
    page.get_by_role("button", name="Fold load").click()
    expect(node(page, "load")).to_contain_text("1/2 failed")
    page.reload()
    expect(page.locator('.link[data-source="load"][data-target="notify"]')).to_have_count(1)
    page.get_by_role("button", name="Unfold load").click()
    expect(node(page, "load.warehouse")).to_be_visible()


def test_search_finds_a_task_inside_a_folded_group(page):
    page.goto("dags/wide/graph")
    page.get_by_label("Find a task").fill("7.replicate_customer_table_21")
    expect(node(page, "schema_7")).to_have_class(re.compile("match"))
    page.keyboard.press("Enter")
    expect(page.locator("#panel h2")).to_have_text("schema_7.replicate_customer_table_21")
    expect(node(page, "schema_7.replicate_customer_table_21")).to_be_in_viewport()


def test_the_drawing_pans_and_zooms_and_a_dragged_node_takes_its_edges_along(page):
    page.goto("dags/orders/graph")
    start, edge = node(page, "start"), page.locator('.link[data-source="start"] path').first
    expect(start).to_have_attribute("data-state", "success")
    first, path, other = start.bounding_box(), edge.get_attribute("d"), node(page, "notify").bounding_box()
    drag(page, first, 0, 120)
    assert start.bounding_box()["y"] == pytest.approx(first["y"] + 120, abs=1)
    assert edge.get_attribute("d") != path
    assert node(page, "notify").bounding_box() == other
    expect(page.locator("#panel")).to_be_hidden()
    drag(page, page.locator("#graph").bounding_box(), 50, 0)
    assert start.bounding_box()["x"] == pytest.approx(first["x"] + 50, abs=1)
    page.get_by_role("button", name="Zoom in").click()
    assert start.bounding_box()["width"] > first["width"] * 1.2
    page.get_by_role("button", name="Fit").click()
    assert node(page, "notify").bounding_box() == pytest.approx(other)


def test_states_and_structure_are_live_and_an_old_run_keeps_its_own(page, server):
    site = server.site
    site.dag("graph_live", 'with DAG("graph_live", schedule=None): py("old", lambda: wait_for("graph_live"))')
    site.loaded("graph_live")
    page.goto("dags/graph_live/graph")
    run = site.trigger("graph_live", run_id="one")
    expect(node(page, "old")).to_have_attribute("data-state", "running")
    site.signal("graph_live")
    expect(node(page, "old")).to_have_attribute("data-state", "success")
    site.finished(run)
    site.dag("graph_live", 'with DAG("graph_live", schedule=None): py("new")')
    expect(node(page, "new")).to_be_visible()
    page.goto("dags/graph_live/runs/one/graph")
    assert keys(page, ".node") == {"old"}


def test_subdags_unfold_many_to_many_edges_are_joined_and_labels_stay_text(page, server):
    source = f"""
        from airflow.operators.subdag import SubDagOperator
        from airflow.utils.edgemodifier import Label
        from airflow.utils.task_group import TaskGroup
        with DAG("nest.sub", schedule=None, start_date=START) as child:
            py("a") >> py("b")
        with DAG("nest", schedule=None, start_date=START):
            with TaskGroup("outer"), TaskGroup("inner"):
                before = [EmptyOperator(task_id=f"x{{n}}") for n in range(4)]
            after = [EmptyOperator(task_id=f"y{{n}}") for n in range(4)]
            for each in before:
                each >> after
            last = EmptyOperator(task_id="last", task_display_name={HOSTILE!r})
            SubDagOperator(task_id="sub", subdag=child) >> Label({HOSTILE!r}) >> last
    """
    server.site.dag("nest", source)
    server.site.run("nest")
    page.goto("dags/nest/graph")
    expect(page.locator(".link.joined, .link[data-source^='#']")).to_have_count(8)
    expect(page.locator('.link[data-source="sub/b"][data-target="last"] title')).to_have_text(HOSTILE)
    expect(node(page, "last")).to_contain_text(HOSTILE[:12])
    expect(node(page, "sub/b")).to_have_attribute("data-state", "success")
    node(page, "sub/b").click()
    expect(page.locator("#panel .log")).to_contain_text("Starting b of nest.sub")
    page.get_by_role("link", name="Fold all", exact=True).click()
    expect(page.locator('.link[data-source="sub"][data-target="last"]')).to_have_count(1)
    expect(node(page, "outer")).to_contain_text("4 success")
