"""Every name in a task's context, and how its value is found."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from tradewind import settings
from tradewind.sdk import macros
from tradewind.sdk.arguments import NOTSET, not_supported
from tradewind.sdk.asset_events import InletEventsAccessors, OutletEventAccessors, TriggeringEvents
from tradewind.sdk.connection import Connection
from tradewind.sdk.context import Names
from tradewind.sdk.exceptions import AirflowNotFoundException
from tradewind.sdk.params import params_for_run
from tradewind.sdk.variable import Variable

if TYPE_CHECKING:
    from tradewind.sdk.task_instance import TaskInstance

Maker = Callable[["TaskInstance"], Any]


class _Lookup:
    """`var.value`, `var.json` and `conn`: a store read by attribute, by index or with `get`."""

    def __init__(self, fetch: Callable[[str], Any]) -> None:
        self._fetch = fetch

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        return self._fetch(key)

    def __getitem__(self, key: str) -> Any:
        return self._fetch(key)

    def get(self, key: str, default: Any = NOTSET, *, default_conn: Any = NOTSET) -> Any:
        default = default_conn if default is NOTSET else default
        try:
            return self._fetch(key)
        except (KeyError, AirflowNotFoundException):
            if default is NOTSET:
                raise
            return default


class _Connections(_Lookup):
    def get(self, key: str, default: Any = None, *, default_conn: Any = None) -> Any:
        return super().get(key, default_conn if default is None else default)


class _StateStore:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        not_supported("The state store", "Keep the state in a Variable.")


def _date(ti: TaskInstance) -> Any:
    return ti.dag_run.logical_date


def _shown(find: Maker, pattern: str, days: int = 0) -> Maker:
    def show(ti: TaskInstance) -> Any:
        date = find(ti)
        return date and (date + timedelta(days) if days else date).strftime(pattern)

    return show


def _previous(ti: TaskInstance) -> Any:
    run = ti.dag_run
    return _date(ti) if run.dag is None or run.external_trigger else run.dag.previous_schedule(_date(ti))


def _following(ti: TaskInstance) -> Any:
    run = ti.dag_run
    return _date(ti) if run.dag is None or run.external_trigger else run.dag.following_schedule(_date(ti))


def _last_success(attribute: str) -> Maker:
    return lambda ti: getattr(ti.dag_run.previous_success, attribute, None)


def _params(ti: TaskInstance) -> dict[str, Any]:
    run = ti.dag_run
    return params_for_run(run.dag.params if run.dag else None, ti.task.params, run.conf)


def _key(ti: TaskInstance) -> str:
    return f"{ti.dag_id}__{ti.task_id}__{_shown(_date, _DAY_NODASH)(ti) or ti.run_id}"


_DAY, _DAY_NODASH = "%Y-%m-%d", "%Y%m%d"

_ALWAYS: dict[str, Maker] = {
    "conn": lambda ti: _Connections(Connection.get),
    "inlet_events": lambda ti: InletEventsAccessors(ti.task.inlets),
    "inlets": lambda ti: ti.task.inlets,
    "macros": lambda ti: macros,
    "map_index_template": lambda ti: ti.task.map_index_template,
    "outlet_events": lambda ti: OutletEventAccessors(ti.task.outlets),
    "outlets": lambda ti: ti.task.outlets,
    "params": _params,
    "run_id": lambda ti: ti.run_id,
    "task_instance_key_str": _key,
    "var": lambda ti: {
        "value": _Lookup(Variable.get),
        "json": _Lookup(lambda key: Variable.get(key, deserialize_json=True)),
    },
}
_DATED: dict[str, Maker] = {
    "logical_date": _date,
    "data_interval_start": lambda ti: ti.dag_run.data_interval_start,
    "data_interval_end": lambda ti: ti.dag_run.data_interval_end,
    "ds": _shown(_date, _DAY),
    "ds_nodash": _shown(_date, _DAY_NODASH),
    "ts": lambda ti: _date(ti).isoformat(),
    "ts_nodash": _shown(_date, "%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda ti: _date(ti).isoformat().replace("-", "").replace(":", ""),
    "prev_data_interval_start_success": _last_success("data_interval_start"),
    "prev_data_interval_end_success": _last_success("data_interval_end"),
}
_HISTORY: dict[str, Maker] = {
    "prev_start_date_success": _last_success("start_date"),
    "prev_end_date_success": _last_success("end_date"),
}
_DATED_IN_2: dict[str, Maker] = {
    "execution_date": _date,
    "yesterday_ds": _shown(_date, _DAY, days=-1),
    "yesterday_ds_nodash": _shown(_date, _DAY_NODASH, days=-1),
    "tomorrow_ds": _shown(_date, _DAY, days=1),
    "tomorrow_ds_nodash": _shown(_date, _DAY_NODASH, days=1),
    "prev_execution_date": _previous,
    "prev_ds": _shown(_previous, _DAY),
    "prev_ds_nodash": _shown(_previous, _DAY_NODASH),
    "next_execution_date": _following,
    "next_ds": _shown(_following, _DAY),
    "next_ds_nodash": _shown(_following, _DAY_NODASH),
    "prev_execution_date_success": _last_success("logical_date"),
}
_IN_2: dict[str, Maker] = {
    "expanded_ti_count": lambda ti: ti.expanded_ti_count,
    "test_mode": lambda ti: ti.test_mode,
    "triggering_dataset_events": lambda ti: TriggeringEvents(ti.dag_run, by_uri=True),
}
_IN_3: dict[str, Maker] = {
    "partition_date": lambda ti: None,
    "partition_key": lambda ti: None,
    "task_reschedule_count": lambda ti: ti.reschedules,
    "task_state_store": lambda ti: _StateStore(),
    "triggering_asset_events": lambda ti: TriggeringEvents(ti.dag_run, by_uri=False),
}
_UNLISTED: dict[str, Maker] = {
    "asset_state_store": lambda ti: _StateStore(),
    # From Airflow 1.10.
    "latest_date": _shown(_date, _DAY),
    "END_DATE": _shown(_date, _DAY),
}
# Too common a parameter name to be filled in for code that was written without it.
_CONF: dict[str, Maker] = {"conf": lambda ti: settings.current()}


def _names(dialect: int, dated: bool) -> Names:
    makers = _ALWAYS | _HISTORY | _IN_2 | _IN_3 | _UNLISTED | (_CONF if dialect == 2 else {})
    if dated:
        makers |= _DATED | _DATED_IN_2 if dialect == 2 else _DATED
    unlisted = _UNLISTED | (_IN_3 if dialect == 2 else _IN_2)
    listed = dict.fromkeys(name for name in makers if name not in unlisted)
    return Names(makers, listed, [name for name in listed if name.startswith(("prev_", "next_"))])


NAMES = {(dialect, dated): _names(dialect, dated) for dialect in (2, 3) for dated in (False, True)}
# What the runner and the Python operators add.
_GIVEN = {"dag", "dag_run", "task", "task_instance", "ti", "templates_dict", "exception", "reason", "try_number"}
KNOWN_CONTEXT_KEYS = frozenset(_GIVEN.union(NAMES[2, True].makers))


def reserved_names(dialect: int) -> set[str]:
    return _GIVEN.union(NAMES[dialect, True].listed)
