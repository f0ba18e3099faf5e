"""Every name in a task's context, and how its value is found."""

from __future__ import annotations

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from tradewind import settings
from tradewind.sdk import macros
from tradewind.sdk.arguments import NOTSET, not_supported
from tradewind.sdk.asset_events import InletEventsAccessors, OutletEventAccessors, TriggeringEvents
from tradewind.sdk.connection import Connection
from tradewind.sdk.context import Context, Names
from tradewind.sdk.exceptions import AirflowNotFoundException
from tradewind.sdk.params import params_for_run
from tradewind.sdk.variable import Variable

Maker = Callable[[Context], Any]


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


def _date(context: Context) -> Any:
    """A run without a logical date has none of the names that are made from it."""
    date = context["dag_run"].logical_date
    if date is None:
        raise KeyError("logical_date")
    return date


def _shown(name: str, pattern: str, days: int = 0) -> Maker:
    def show(context: Context) -> Any:
        date = context[name]
        return date and (date + timedelta(days) if days else date).strftime(pattern)

    return show


def _neighbour(following: bool) -> Maker:
    def find(context: Context) -> Any:
        dag, run = context["dag"], context["dag_run"]
        if dag is None or run.external_trigger:
            return _date(context)
        return dag.following_schedule(_date(context)) if following else dag.previous_schedule(_date(context))

    return find


def _last_success(attribute: str) -> Maker:
    return lambda context: getattr(context["dag_run"].previous_success, attribute, None)


def _params(context: Context) -> dict[str, Any]:
    dag = context["dag"]
    return params_for_run(dag and dag.params, context["task"].params, context["dag_run"].conf)


def _key(context: Context) -> str:
    ti = context["ti"]
    return f"{ti.dag_id}__{ti.task_id}__{context.get('ds_nodash', ti.run_id)}"


_DAY, _DAY_NODASH = "%Y-%m-%d", "%Y%m%d"

_ALWAYS: dict[str, Maker] = {
    "conn": lambda context: _Connections(Connection.get),
    "inlet_events": lambda context: InletEventsAccessors(context["task"].inlets),
    "inlets": lambda context: context["task"].inlets,
    "macros": lambda context: macros,
    "map_index_template": lambda context: context["task"].map_index_template,
    "outlet_events": lambda context: OutletEventAccessors(context["task"].outlets),
    "outlets": lambda context: context["task"].outlets,
    "params": _params,
    "run_id": lambda context: context["ti"].run_id,
    "task_instance_key_str": _key,
    "var": lambda context: {
        "value": _Lookup(Variable.get),
        "json": _Lookup(lambda key: Variable.get(key, deserialize_json=True)),
    },
}
_DATED: dict[str, Maker] = {
    "logical_date": _date,
    "data_interval_start": lambda context: context["dag_run"].data_interval_start,
    "data_interval_end": lambda context: context["dag_run"].data_interval_end,
    "ds": _shown("logical_date", _DAY),
    "ds_nodash": _shown("logical_date", _DAY_NODASH),
    "ts": lambda context: _date(context).isoformat(),
    "ts_nodash": _shown("logical_date", "%Y%m%dT%H%M%S"),
    "ts_nodash_with_tz": lambda context: context["ts"].replace("-", "").replace(":", ""),
    "prev_data_interval_start_success": _last_success("data_interval_start"),
    "prev_data_interval_end_success": _last_success("data_interval_end"),
}
_HISTORY: dict[str, Maker] = {
    "prev_start_date_success": _last_success("start_date"),
    "prev_end_date_success": _last_success("end_date"),
}
_DATED_IN_2: dict[str, Maker] = {
    "execution_date": _date,
    "yesterday_ds": _shown("logical_date", _DAY, days=-1),
    "yesterday_ds_nodash": _shown("logical_date", _DAY_NODASH, days=-1),
    "tomorrow_ds": _shown("logical_date", _DAY, days=1),
    "tomorrow_ds_nodash": _shown("logical_date", _DAY_NODASH, days=1),
    "prev_execution_date": _neighbour(following=False),
    "prev_ds": _shown("prev_execution_date", _DAY),
    "prev_ds_nodash": _shown("prev_execution_date", _DAY_NODASH),
    "next_execution_date": _neighbour(following=True),
    "next_ds": _shown("next_execution_date", _DAY),
    "next_ds_nodash": _shown("next_execution_date", _DAY_NODASH),
    "prev_execution_date_success": _last_success("logical_date"),
}
_IN_2: dict[str, Maker] = {
    "expanded_ti_count": lambda context: context["ti"].expanded_ti_count,
    "test_mode": lambda context: context["ti"].test_mode,
    "triggering_dataset_events": lambda context: TriggeringEvents(context["dag_run"], by_uri=True),
}
_IN_3: dict[str, Maker] = {
    "partition_date": lambda context: None,
    "partition_key": lambda context: None,
    "task_reschedule_count": lambda context: context["ti"].reschedules,
    "task_state_store": lambda context: _StateStore(),
    "triggering_asset_events": lambda context: TriggeringEvents(context["dag_run"], by_uri=False),
}
_UNLISTED: dict[str, Maker] = {
    "asset_state_store": lambda context: _StateStore(),
    # From Airflow 1.10.
    "latest_date": lambda context: context["ds"],
    "END_DATE": lambda context: context["ds"],
}
# Too common a parameter name to be filled in for code that was written without it.
_CONF: dict[str, Maker] = {"conf": lambda context: settings.current()}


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
