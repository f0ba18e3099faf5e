"""Airflow's database sessions. They can be opened and passed around, but DAG code has no access to the database."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, NoReturn, Self

from tradewind.sdk.arguments import NotSupported

NEW_SESSION: Any = None


class Session:
    def __init__(self, **options: object) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def close(self) -> None:
        """Nothing can be pending, as every way of changing something is refused."""

    commit = rollback = flush = remove = expunge_all = close

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotSupported(
            f"session.{name} is not available, as DAG code has no access to Tradewind's database. Use DagRun.find, "
            "dag_run.get_task_instances, dag.get_last_dagrun, XCom.get_many, ti.set_state, trigger_dag, Variable or "
            "BaseHook.get_connection instead, or the tradewind command."
        )


@contextmanager
def create_session(scoped: bool = True) -> Iterator[Session]:
    yield Session()


def provide_session(func: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(func)

    @wraps(func)
    def provided(*args: Any, **kwargs: Any) -> Any:
        if "session" not in signature.bind_partial(*args, **kwargs).arguments:
            kwargs["session"] = Session()
        return func(*args, **kwargs)

    return provided
