"""The tables of Airflow's database. Code that names them loads, and using one says what to do instead."""

from functools import cache
from typing import Any, NoReturn

from tradewind.sdk.arguments import NotSupported


class _Table(type):
    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise NotSupported(
            f"{cls.__name__} works on Airflow's own database, and DAG code has no access to Tradewind's. Use the "
            "tradewind command, or DagRun.find and dag_run.get_task_instances."
        )

    def __getattr__(cls, name: str) -> Any:
        # Columns are named in settings at the top of a file, long before the query that would use them.
        if name.startswith("_"):
            raise AttributeError(name)
        return _Table(f"{cls.__name__}.{name}", (), {})


@cache
def __getattr__(name: str) -> type:
    """Only the names in `table.txt` are ever asked for."""
    if name.startswith("_"):
        raise AttributeError(name)
    return _Table(name, (), {})
