"""A site that looks lived in: history, failures, mapped tasks, long names, hostile text and a broken file."""

from tradewind.model import values
from tradewind.model.records import Pool
from tradewind.model.states import ACTIVE, TaskState
from tradewind.store import pools

HOSTILE = "</script><img src=x onerror=alert(1)>'\"&{{7*7}} a/b?#%41"

ORDERS = """
from airflow.datasets import Dataset
from airflow.models.param import Param
from airflow.utils.edgemodifier import Label
from airflow.utils.task_group import TaskGroup

TABLE = Dataset("s3://warehouse/orders")

def load_warehouse(ds):
    print("Copying 48,211 rows into analytics.orders")
    if ds in ("2024-01-05", "2024-01-12"):
        raise ConnectionError("warehouse.internal:5439 refused the connection: too many clients")

with DAG(
    "orders",
    description="Loads each day's orders into the warehouse",
    doc_md="## Orders\\nLoads **each day's** orders. See the [runbook](https://example.com/runbook).",
    schedule="@daily",
    start_date=START,
    end_date=datetime(2024, 1, 12),
    tags=["finance", "core"],
    default_args={"owner": "data-platform", "retry_delay": timedelta(0)},
    params={
        "region": Param("eu", enum=["eu", "us", "apac"], description="Which shop to read"),
        "batch_size": Param(500, type="integer", minimum=1, title="Batch size"),
        "full_refresh": Param(False, type="boolean", description="Rebuild the table from nothing"),
    },
):
    with TaskGroup("extract") as extract:
        for source in ("shop", "payments", "refunds"):
            BashOperator(task_id=source, bash_command=f"echo Reading {source} for {{{{ ds }}}}; sleep 0.05")
    with TaskGroup("transform") as transform:
        @task
        def partitions():
            return ["de", "fr", "es", "it"]
        @task
        def enrich(country):
            return {"country": country, "rows": 1200}
        enrich.expand(country=partitions()) >> py("deduplicate")
    with TaskGroup("load") as load:
        py("warehouse", load_warehouse, retries=1, outlets=[TABLE])
        py("search_index")
    EmptyOperator(task_id="start") >> extract >> transform >> Label("clean rows") >> load >> py("notify")

with DAG("reports", schedule=[TABLE], start_date=START, tags=["finance"], default_args={"owner": "analytics"}):
    py("revenue") >> py("publish")
"""

OTHERS = f"""
from airflow.utils.task_group import TaskGroup

with DAG("wide", schedule=None, tags=["core"], description="Replicates 300 tables"):
    for schema in range(10):
        with TaskGroup(f"schema_{{schema}}"):
            first = EmptyOperator(task_id="snapshot")
            first >> [EmptyOperator(task_id=f"replicate_customer_table_{{n:02}}") for n in range(29)]

with DAG("waiting", schedule=None, default_args={{"owner": "ml"}}):
    py("hold", lambda: print("Holding") or time.sleep(10**6)) >> py("after")
    py("starved", pool="drained")

HOSTILE = {HOSTILE!r}

def shout():
    print(HOSTILE)
    return HOSTILE

with DAG("hostile", schedule=None, description=HOSTILE, doc_md=HOSTILE, tags=[HOSTILE], params={{HOSTILE: HOSTILE}},
         default_args={{"owner": HOSTILE}}):
    py("shout", shout, doc_md=HOSTILE)

for name, schedule in {{
    "marketing_attribution_multi_touch_model_refresh_for_all_regions_and_channels_v2": "30 6 * * 1-5",
    "customer_churn_training": "0 3 * * 0",
    "inventory_sync": timedelta(minutes=15),
}}.items():
    with DAG(name, schedule=schedule, start_date=START, catchup=False, is_paused_upon_creation=True, tags=["growth"]):
        py("work")
"""


def build(site):
    """Starts a scheduler, and returns once the site is at rest."""
    site.configure(scheduler__allowed_run_id_pattern=".*")
    site.dag("orders", ORDERS)
    site.dag("others", OTHERS)
    site.dag("broken", "import snowflake_helpers")
    site.do(pools.put, Pool("drained", 0))
    site.start()
    site.run("wide", run_id="first")
    site.run("hostile", run_id=HOSTILE, conf=values.encode({HOSTILE: HOSTILE}), note=HOSTILE)
    stuck = site.trigger("waiting", run_id="stuck")
    site.wait(lambda: site.states(stuck)["hold"] is TaskState.RUNNING)
    site.wait(lambda: len([run for run in site.runs("orders") if run.state not in ACTIVE]) == 12)
    site.wait(lambda: (found := site.runs("reports")) and ACTIVE.isdisjoint(run.state for run in found))
    site.wait(site.errors)
