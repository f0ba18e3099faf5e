"""What the scenarios share, under one name for both Airflows. SCENARIO_AIRFLOW says which they are written for."""

import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

V3 = os.environ["SCENARIO_AIRFLOW"].startswith("3")

if V3:
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.providers.standard.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
    from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.providers.standard.sensors.external_task import ExternalTaskSensor
    from airflow.sdk import DAG, Asset, AssetAlias, Metadata, TaskGroup, task, task_group
    from airflow.sdk.exceptions import AirflowSkipException
else:
    from airflow import DAG
    from airflow.datasets import Dataset as Asset
    from airflow.datasets import DatasetAlias as AssetAlias
    from airflow.datasets.metadata import Metadata
    from airflow.decorators import task, task_group
    from airflow.exceptions import AirflowSkipException
    from airflow.operators.empty import EmptyOperator
    from airflow.operators.python import BranchPythonOperator, PythonOperator, ShortCircuitOperator
    from airflow.operators.trigger_dagrun import TriggerDagRunOperator
    from airflow.sensors.external_task import ExternalTaskSensor
    from airflow.utils.task_group import TaskGroup


def day(number):
    return datetime(2024, 1, number, tzinfo=UTC)


def dag(dag_id, schedule=None, **arguments):
    defaults = {"retry_delay": timedelta(seconds=0.1)}
    return DAG(dag_id, schedule=schedule, start_date=day(1), default_args=defaults, **{"catchup": False, **arguments})


def daily(dag_id, days, **arguments):
    return dag(dag_id, "@daily", end_date=day(days), catchup=True, **arguments)


def py(task_id, function=lambda: None, **arguments):
    return PythonOperator(task_id=task_id, python_callable=function, **arguments)


def empty(task_id, **arguments):
    return EmptyOperator(task_id=task_id, **arguments)


def fail():
    raise ValueError("deliberate")


def skip():
    raise AirflowSkipException("deliberate")


def fail_once(ti):
    if ti.try_number == 1:
        fail()


def note(dag_id, value):
    """Add to a DAG's notes, which are compared in order."""
    with Path(os.environ["SCENARIO_NOTES"], dag_id).open("a") as file:
        file.write(json.dumps(value, default=str) + "\n")


def note_start(ti):
    note(ti.dag_id, f"{ti.task_id} {ti.map_index} {ti.run_id}")


def triggering(**context):
    """The events that started the run, by URI."""
    found = context["triggering_asset_events" if V3 else "triggering_dataset_events"]
    return {
        getattr(key, "uri", None) or getattr(key, "name", key): sorted(
            f"{event.source_dag_id} {event.source_run_id} {event.source_task_id} {event.source_map_index} {event.extra}"
            for event in events
        )
        for key, events in found.items()
    }
