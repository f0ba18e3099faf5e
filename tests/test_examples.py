import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.site import Site
from tradewind.model.states import RunType

pytestmark = pytest.mark.xdist_group("examples")

EXAMPLES = Path(__file__).parents[1] / "examples"
ORDERS = [
    (1001, "2025-03-03", "Green tea", 900),
    (1002, "2025-03-03", "Green tea", 450),
    (1003, "2025-03-03", "Teapot", 2400),
    (1004, "2025-03-04", "Oolong", 1875),
    (1006, "2025-03-04", "Cups, set of 4", 1890),
    (1007, "2025-03-05", "Oolong", 625),
    (1008, "2025-03-05", "Green tea", 1800),
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Site(tmp_path_factory.mktemp("examples") / "home") as site:
        site.configure(core__load_examples=True, core__dags_are_paused_at_creation=False)
        site.start()
        yield site


def first_run(site, dag_id, run_type=RunType.SCHEDULED):
    run = site.finished(site.wait(lambda: site.runs(dag_id))[0])
    assert (run.state, run.run_type) == ("success", run_type)
    return run


def orders(site):
    with closing(sqlite3.connect(site.home / "example_shop.db")) as db:
        return db.execute("SELECT * FROM orders ORDER BY id").fetchall()


def test_each_file_gives_a_dag_with_no_backlog(site):
    dag_ids = {f"example_{file.stem}" for file in EXAMPLES.glob("*.py")}
    assert {dag["dag_id"] for dag in site.json("dags", "list")} == dag_ids
    assert site.errors() == {}
    for dag_id in dag_ids - {"example_bigquery_to_slack"}:  # which needs accounts, and so has no schedule
        first, *_ = site.wait(lambda dag_id=dag_id: site.runs(dag_id))
        assert (first.queued_at - first.run_after).total_seconds() < 600


def test_orders_are_cleaned_and_loaded_once_however_often_it_runs(site):
    first_run(site, "example_orders")
    assert orders(site) == ORDERS
    assert site.run("example_orders").state == "success"
    assert orders(site) == ORDERS


def test_loading_the_orders_starts_the_report(site):
    run = first_run(site, "example_sales_report", RunType.ASSET_TRIGGERED)
    sales = {"Green tea": 3150, "Oolong": 2500, "Teapot": 2400, "Cups, set of 4": 1890}
    assert site.xcom(run, "sales_by_product") == sales
    assert site.wait((site.home / "example_sales.txt").read_text).splitlines()[0] == "Green tea          31.50"


def test_primes_are_counted_in_parts(site):
    run = first_run(site, "example_primes")
    assert ("count", 9) in site.tasks(run)
    assert site.xcom(run, "total") == 9592


def test_the_forecast_is_retried_and_then_takes_one_branch(site):
    run = first_run(site, "example_forecast")
    states, knots = site.states(run), site.xcom(run, "wind_speed")
    assert site.tasks(run)["wind_speed"].try_number == 2
    assert (states["set_sail"], states["stay_in_port"]) == (
        ("success", "skipped") if knots < 20 else ("skipped", "success")
    )
    assert site.xcom(run, "write_log") == f"Wind: {knots} knots."


def test_the_sensor_waits_for_the_parcel(site):
    assert site.xcom(first_run(site, "example_delivery"), "unpack") == "12 kg of oolong"


def test_the_old_style_file_gets_its_old_context(site):
    run = first_run(site, "example_airflow_1_10")
    assert site.xcom(run, "greet") == f"Hello from {run.logical_date:%Y-%m-%d, at %H:%M}"


def test_without_an_api_the_users_come_from_the_sample(site):
    first_run(site, "example_users")
    with closing(sqlite3.connect(site.home / "example_users.db")) as db:
        assert db.execute("SELECT name FROM users").fetchall() == [("Sample One",), ("Sample O'Two",), ("Sample Três",)]
