"""Two BigQuery tables are built from a third, and Slack is told how it went.

It runs when triggered. It needs the extras `bigquery` and `slack`, the Connections `google_cloud_default` and
`slack_api_default`, and a table `shop.orders` with the columns `day`, `product` and `cents`.
"""

from airflow.providers.google.cloud.operators.bigquery import BigQueryCheckOperator, BigQueryInsertJobOperator
from airflow.providers.slack.notifications.slack import SlackNotifier
from airflow.providers.slack.operators.slack import SlackAPIPostOperator
from airflow.sdk import DAG

CHANNEL = "#data_notifications"


def rebuild(table, sql):
    """The result replaces the table, so running it again does no harm."""
    query = {
        "query": sql,
        "useLegacySql": False,
        "destinationTable": {"projectId": "{{ params.project }}", "datasetId": "shop", "tableId": table},
        "writeDisposition": "WRITE_TRUNCATE",
    }
    return BigQueryInsertJobOperator(task_id=table, configuration={"query": query})


with DAG(
    "example_bigquery_to_slack",
    schedule=None,
    params={"project": "my-project"},
    default_args={"on_failure_callback": SlackNotifier(channel=CHANNEL, text=":x: {{ ti.task_id }} failed")},
    tags=["example"],
):
    has_orders = BigQueryCheckOperator(
        task_id="has_orders", sql="SELECT COUNT(*) FROM shop.orders", use_legacy_sql=False
    )
    daily = rebuild("daily", "SELECT day, product, SUM(cents) AS cents FROM shop.orders GROUP BY day, product")
    totals = rebuild("totals", "SELECT product, SUM(cents) AS cents FROM shop.daily GROUP BY product")
    tell = SlackAPIPostOperator(
        task_id="tell", channel=CHANNEL, text=":white_check_mark: Sales are ready ({{ run_id }})"
    )

    has_orders >> daily >> totals >> tell
