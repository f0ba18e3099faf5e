"""Tradewind: a workflow orchestrator that runs Apache Airflow DAG files unchanged.

The names here are Airflow's authoring API. Each is imported when it is first used, so that commands start quickly.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "operators.decorators": "task",
    "sdk.asset_decorator": "asset",
    "sdk.asset_schedules": "AssetOrTimeSchedule",
    "sdk.assets": "Asset AssetAlias AssetAll AssetAny Dataset Metadata",
    "sdk.connection": "Connection",
    "sdk.context": "Context get_current_context",
    "sdk.dag": "DAG dag",
    "sdk.dag_run": "DagRun",
    "sdk.dagbag": "DagBag",
    "sdk.deadlines": "AsyncCallback DeadlineAlert DeadlineReference SyncCallback",
    "sdk.decorator": "setup task_group teardown",
    "sdk.hook": "BaseHook",
    "sdk.notifier": "BaseNotifier",
    "sdk.object_storage": "ObjectStoragePath",
    "sdk.operator": "BaseOperator BaseOperatorLink",
    "sdk.params": "Param",
    "sdk.references": "literal",
    "sdk.sensor": "BaseSensorOperator PokeReturnValue",
    "sdk.task_group": "TaskGroup",
    "sdk.task_instance": "TaskInstance",
    "sdk.variable": "Variable",
    "sdk.wiring": "Label chain chain_linear cross_downstream",
    "sdk.xcom_arg": "XComArg",
    "model.states": "TriggerRule",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'tradewind' has no attribute {name!r}")
    return getattr(import_module(f"tradewind.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
