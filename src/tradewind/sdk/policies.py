"""Cluster policies: the functions that check or change every DAG as it loads."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tradewind.sdk.arguments import not_supported
from tradewind.sdk.dag import DAG
from tradewind.sdk.exceptions import AirflowClusterPolicySkipDag
from tradewind.sdk.operator import BaseOperator

_MODULE = "airflow_local_settings"
_HOOK = "task_instance_mutation_hook"
_INSTEAD = "The hook is called once for each task, when its file loads."
# What a task instance takes from its task, and so what the hook can change.
_INHERITED = ("queue", "pool", "pool_slots", "priority_weight", "run_as_user", "executor", "executor_config")
# Nearly always false. Finding that out here spares every evaluation, and every fork, `importlib.metadata`.
_IN_PACKAGES = any(
    b"[airflow.policy]" in listing.read_bytes()
    for folder in sys.path
    for listing in Path(folder).glob("*-info/entry_points.txt")
)


def hookimpl(function: Any = None, **options: object) -> Any:
    """Marks a policy in a package. Its name alone is enough here."""
    return function or (lambda function: function)


def admit(dag: DAG) -> bool:
    """Apply the policies. False if they say to leave the DAG out; a violation is raised."""
    sources = _sources()
    try:
        for source in sources:
            if dag_policy := getattr(source, "dag_policy", None):
                dag_policy(dag)
        for source in sources:
            if task_policy := getattr(source, "task_policy", None) or getattr(source, "policy", None):  # as in 1.10
                for task in dag.tasks:
                    task_policy(task)
    except AirflowClusterPolicySkipDag:
        return False
    for hook in filter(None, (getattr(source, _HOOK, None) for source in sources)):
        for task in dag.tasks:
            _mutate(task, hook)
    return True


def mutate_pod(pod: Any) -> None:
    for hook in filter(None, (getattr(source, "pod_mutation_hook", None) for source in _sources())):
        hook(pod)


def _sources() -> list[Any]:
    """The site's own come last, and so have the last word."""
    return [*(_packaged() if _IN_PACKAGES else ()), *([import_module(_MODULE)] if find_spec(_MODULE) else ())]


@cache
def _packaged() -> list[Any]:
    from importlib.metadata import entry_points

    return [entry.load() for entry in entry_points(group="airflow.policy")]


class _AnyInstance:
    """What all instances of a task have in common. Asking for anything else is refused by name."""

    def __init__(self, task: BaseOperator, try_number: int) -> None:
        self.task, self.task_id, self.dag_id, self.operator = task, task.task_id, task.dag_id, task.task_type
        self.try_number, self.max_tries = try_number, task.retries
        vars(self).update({name: getattr(task, name) for name in _INHERITED})
        self.executor_config = dict(task.executor_config)

    def __getattr__(self, name: str) -> Any:
        not_supported(f"A {_HOOK} that reads {name!r}", _INSTEAD)


def _mutate(task: BaseOperator, hook: Callable[[Any], object]) -> None:
    """Honour a hook that treats every try of the task alike."""

    def changes(try_number: int) -> dict[str, Any]:
        before, instance = vars(_AnyInstance(task, try_number)), _AnyInstance(task, try_number)
        hook(instance)
        return {name: value for name, value in vars(instance).items() if name not in before or before[name] != value}

    first = changes(0)  # an instance counts the tries that have ended, while it waits to be queued
    if task.retries and not first == changes(1) == changes(task.retries):
        not_supported(f"A {_HOOK} that treats the retries of task {task.task_id!r} differently", _INSTEAD)
    for name, value in first.items():
        if name not in _INHERITED:
            not_supported(f"A {_HOOK} that sets {name!r}", _INSTEAD)
        setattr(task, name, value)
