"""Skipping other tasks. The choice is noted on the running instance, and takes effect with its outcome."""

from collections.abc import Iterable
from typing import Any

from tradewind.sdk.context import running_context
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.logs import LoggingMixin


def _note(ti: Any, task_ids: Iterable[str]) -> None:
    if context := running_context():
        ti = context["ti"]
    if ti is not None:  # a unit test may give anything here, or nothing
        earlier = vars(ti).get("skips") or ()
        ti.skips = tuple(sorted({*earlier, *task_ids}))


class SkipMixin(LoggingMixin):
    inherits_from_skipmixin = True

    def skip(self, ti: Any = None, *args: Any, tasks: Any = None, **where: Any) -> None:
        """Takes Airflow 3's `(ti, tasks)` and Airflow 2's `(dag_run, execution_date, tasks)`."""
        if tasks is None:
            tasks = args[0] if len(args) == 1 else args[1]
        _note(ti, (task.task_id for task in tasks))

    def skip_all_except(self, ti: Any, branch_task_ids: str | Iterable[str] | None, session: object = None) -> None:
        """Skip the children that were not chosen, unless they also follow one that was. A group means its roots."""
        dag = ti.task.dag
        several = isinstance(branch_task_ids, Iterable) and not isinstance(branch_task_ids, str)
        choices: Any = branch_task_ids if several else [] if branch_task_ids is None else [branch_task_ids]
        chosen: set[str] = set()
        for choice in choices:
            if not isinstance(choice, str):
                raise AirflowException(f"A branch must give a task id, a list of them or None, not {choice!r}.")
            if choice in dag.task_group_dict:
                chosen.update(root.task_id for root in dag.task_group_dict[choice].roots)
            elif choice in dag.task_dict:
                chosen.add(choice)
            else:
                children = ", ".join(sorted(ti.task.downstream_task_ids))
                raise AirflowException(f"The branch chose {choice!r}, which is no task. Its children are: {children}.")
        _note(ti, ti.task.downstream_task_ids - dag.reachable(chosen))
