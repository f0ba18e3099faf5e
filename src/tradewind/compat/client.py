"""Airflow 2's in-process API client, which tasks use to trigger runs."""

from typing import Any

from tradewind.sdk.dag_run import trigger_dag


class Client:
    def __init__(self, api_base_url: object = None, auth: object = None, session: object = None) -> None:
        """As in Airflow, the local client talks to its own site, whatever address it is given."""

    def trigger_dag(self, dag_id: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        run = trigger_dag(dag_id, *args, **kwargs)
        shown = ("conf", "dag_id", "data_interval_start", "data_interval_end", "logical_date", "run_type", "state")
        return {"dag_run_id": run.run_id} | {name: getattr(run, name) for name in shown}
