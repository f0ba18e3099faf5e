"""`@asset`: an asset, the function that updates it, and a DAG that runs the function, all in one."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

from tradewind.sdk.assets import Asset, AssetAll, AssetRef
from tradewind.sdk.callables import complete, parameters_of
from tradewind.sdk.dag import DAG, SdkDAG
from tradewind.sdk.decorator import TaskDecorator
from tradewind.sdk.operator import BaseOperator

_ASSET_ARGUMENTS = ("name", "uri", "group", "extra", "watchers")
_PROVIDED = ("self", "context", "outlet_events")

# Those defined so far in this process, so that a parameter which names one can be given it whole.
_defined: dict[str, Asset] = {}


class AssetOperator(BaseOperator):
    """Calls the function. Each parameter without a default names an asset that it reads."""

    custom_operator_name = "@asset"

    def __init__(self, *, python_callable: Callable[..., Any], **kwargs: Any) -> None:
        accepted = parameters_of(python_callable)
        self._reads = [name for name in accepted.names if name in accepted.required and name not in _PROVIDED]
        super().__init__(inlets=[Asset.ref(name=name) for name in self._reads], **kwargs)
        self.python_callable = python_callable

    def execute(self, context: Any) -> Any:
        provided = {"self": self.outlets[0], "context": context, "outlet_events": context["outlet_events"]}
        arguments: dict[str, Any] = {name: _defined.get(name) or Asset.ref(name=name) for name in self._reads}
        arguments |= {name: provided[name] for name in parameters_of(self.python_callable).names if name in provided}
        return complete(self.python_callable(**arguments), context)


def _producer(function: Any, outlets: list[AssetRef], dag_id: str, dag_arguments: dict[str, Any]) -> DAG:
    with SdkDAG(dag_arguments.pop("dag_id", None) or dag_id, **dag_arguments) as dag:
        if isinstance(function, TaskDecorator):
            function.override(outlets=outlets)()
        else:
            AssetOperator(task_id=function.__name__, python_callable=function, outlets=outlets)
    return dag


class asset:
    """Takes the arguments of `Asset`, and those of the DAG, of which `schedule` is required."""

    def __init__(self, *, schedule: Any, **kwargs: Any) -> None:
        self._asset = {name: kwargs.pop(name) for name in _ASSET_ARGUMENTS if name in kwargs}
        self._dag = kwargs | {"schedule": schedule}

    def __call__(self, function: Any) -> Asset:
        made = Asset(**{**self._asset, "name": self._asset.get("name") or function.__name__})
        _defined[made.name] = made
        _producer(function, [made], made.name, dict(self._dag))
        return made

    @staticmethod
    def multi(*, schedule: Any, outlets: Collection[AssetRef], **kwargs: Any) -> Callable[[Any], AssetAll]:
        """One function that updates several assets."""

        def decorate(function: Any) -> AssetAll:
            _producer(function, list(outlets), function.__name__, kwargs | {"schedule": schedule})
            return AssetAll(*outlets)

        return decorate
