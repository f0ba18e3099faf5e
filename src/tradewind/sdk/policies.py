"""Cluster policies: the functions of `airflow_local_settings` that check or change every DAG as it loads."""

from importlib import import_module
from importlib.util import find_spec

from tradewind.sdk.arguments import not_supported
from tradewind.sdk.dag import DAG
from tradewind.sdk.exceptions import AirflowClusterPolicySkipDag

_MODULE = "airflow_local_settings"


def admit(dag: DAG) -> bool:
    """Apply the policies. False if they say to leave the DAG out; a violation is raised."""
    if find_spec(_MODULE) is None:
        return True
    module = import_module(_MODULE)
    if hasattr(module, "task_instance_mutation_hook"):
        not_supported(f"task_instance_mutation_hook in {module.__file__}", "Change tasks in task_policy instead.")
    dag_policy = getattr(module, "dag_policy", None)
    task_policy = getattr(module, "task_policy", None) or getattr(module, "policy", None)  # its name in Airflow 1.10
    try:
        if dag_policy:
            dag_policy(dag)
        for task in dag.tasks if task_policy else ():
            task_policy(task)  # type: ignore[misc]
    except AirflowClusterPolicySkipDag:
        return False
    return True
