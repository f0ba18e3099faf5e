"""The `with` blocks that are open while a DAG file runs: what a new task joins without being told."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from traceback import walk_stack
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG
    from tradewind.sdk.task_group import TaskGroup
    from tradewind.sdk.teardowns import SetupTeardownContext

dags: list[DAG] = []
groups: list[TaskGroup] = []
setups: list[SetupTeardownContext] = []
# By file under evaluation, innermost last: the DAGs that the file need not keep in a variable.
registries: dict[str, list[DAG]] = {}


def current_dag() -> DAG | None:
    return dags[-1] if dags else None


def current_line() -> int | None:
    """How far the file under evaluation has got."""
    path = next(reversed(registries), None)
    return next((line for frame, line in walk_stack(sys._getframe()) if frame.f_code.co_filename == path), None)


@contextmanager
def blaming(dag: DAG) -> Iterator[None]:
    """A fault that is found after the file has run has no frame in it, so it gets the line that made the DAG."""
    try:
        yield
    except Exception as error:
        with suppress(AttributeError):  # a policy may raise anything, frozen dataclasses included
            error.line = dag.line  # type: ignore[attr-defined]
        raise


def placement(dag: DAG | None, group: TaskGroup | None) -> tuple[DAG | None, TaskGroup | None]:
    """The DAG and the group for something new, given those that its author named."""
    if group is not None:
        return dag or group.dag, group
    dag = dag or current_dag() or (groups[-1].dag if groups else None)
    if dag is None:
        return None, None
    return dag, next((group for group in reversed(groups) if group.dag is dag), dag.task_group)


class DagContext:
    """The open DAGs under Airflow's names, for code that builds tasks on a DAG's behalf."""

    get_current = get_current_dag = staticmethod(current_dag)
    push = push_context_managed_dag = staticmethod(dags.append)
    pop = pop_context_managed_dag = staticmethod(dags.pop)


class TaskGroupContext:
    push = push_context_managed_task_group = staticmethod(groups.append)
    pop = pop_context_managed_task_group = staticmethod(groups.pop)

    @staticmethod
    def get_current(dag: DAG | None = None) -> TaskGroup | None:
        return placement(dag, None)[1]

    get_current_task_group = get_current


# Set in a process that exists for one attempt, whose operator need not be copied before it is changed.
single_use = False
