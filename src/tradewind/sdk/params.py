"""Params: values with a default and a JSON Schema, which a run's conf can override."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

import pendulum

from tradewind import settings
from tradewind.sdk.arguments import NOTSET, InvalidArguments
from tradewind.sdk.exceptions import AirflowException, ParamValidationError
from tradewind.sdk.references import Reference

if TYPE_CHECKING:
    from tradewind.sdk.dag import DAG


def _parses(parse: Callable[[str], object], value: object) -> bool:
    return not (value and isinstance(value, str)) or parse(value) is not None


class Param:
    def __init__(
        self, default: Any = NOTSET, description: str | None = None, source: str | None = None, **kwargs: Any
    ) -> None:
        self.value = default
        self.description = description
        self.source = source
        self.schema: dict[str, Any] = kwargs.get("schema", kwargs)

    @property
    def has_value(self) -> bool:
        return self.value is not NOTSET and self.value is not None

    def resolve(self, value: Any = NOTSET, suppress_exception: bool = False) -> Any:
        """The given value, or else the default, once it has passed the schema."""
        value = self.value if value is NOTSET else value
        fault = self._fault(value)
        if fault and not suppress_exception:
            raise ParamValidationError(fault)
        return None if fault else value

    def _fault(self, value: Any) -> str | None:
        if value is NOTSET:
            return "it has no default, and no value was given"
        if not self.schema:
            return None
        from jsonschema import FormatChecker
        from jsonschema.exceptions import best_match
        from jsonschema.validators import validator_for

        formats = FormatChecker()
        # jsonschema lets anything pass for these two, unless further libraries are installed.
        formats.checks("date-time", ValueError)(partial(_parses, datetime.fromisoformat))
        formats.checks("duration", ValueError)(partial(_parses, pendulum.parse))
        validator = validator_for(self.schema)(self.schema, format_checker=formats)
        error = best_match(validator.iter_errors(value))
        return error.message if error else None

    def dump(self) -> dict[str, Any]:
        value = None if self.value is NOTSET else self.value
        return {"value": value, "description": self.description, "schema": self.schema}


class ParamsDict(MutableMapping[str, Any]):
    """Holds `Param`s, and gives their values. Copies share them, so none is ever changed in place."""

    def __init__(self, dict_obj: Mapping[str, Any] | None = None, suppress_exception: bool = False) -> None:
        self._params: dict[str, Param] = {}
        self.suppress_exception = suppress_exception
        if dict_obj:
            self.update(dict_obj)

    def __getitem__(self, key: str) -> Any:
        param = self._params[key]
        try:
            return param.resolve(suppress_exception=self.suppress_exception)
        except ParamValidationError as error:
            raise ParamValidationError(f"Invalid input for param {key}: {error}") from None

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(value, Param):
            declared = self._params.get(key)
            value = Param(value, declared.description, schema=declared.schema) if declared else Param(value)
        self._params[key] = value

    def __delitem__(self, key: str) -> None:
        del self._params[key]

    def __contains__(self, key: object) -> bool:
        return key in self._params

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def __len__(self) -> int:
        return len(self._params)

    def __eq__(self, other: object) -> bool:
        return self.dump() == (other.dump() if isinstance(other, ParamsDict) else other)

    def __repr__(self) -> str:
        return repr(self.dump())

    def __copy__(self) -> ParamsDict:
        return ParamsDict(self, self.suppress_exception)

    def update(self, other: Any = (), /, **kwargs: Any) -> None:
        if isinstance(other, ParamsDict):
            self._params.update(other._params)
            other = ()
        super().update(other, **kwargs)

    def items(self) -> Any:
        """Names with their `Param`s, not their values, as in Airflow."""
        return self._params.items()

    def values(self) -> Any:
        return self._params.values()

    def get_param(self, key: str) -> Param:
        return self._params[key]

    def dump(self) -> dict[str, Any]:
        return {key: param.resolve(suppress_exception=True) for key, param in self._params.items()}

    def validate(self) -> dict[str, Any]:
        return {key: self[key] for key in self._params}


def merge_params(*layers: Mapping[str, Any] | None) -> ParamsDict:
    """Later layers win. A plain value keeps the schema of the `Param` that it overrides."""
    merged = ParamsDict()
    for layer in filter(None, layers):
        if not isinstance(layer, Mapping):
            raise InvalidArguments(f"params must be a dict, not {type(layer).__name__}.")
        merged.update(layer)
    return merged


def params_for_run(dag_params: ParamsDict | None, task_params: Any, conf: Mapping[str, Any]) -> dict[str, Any]:
    """The checked values that a task sees, and is free to change."""
    if conf and not settings.current().getboolean("core", "dag_run_conf_overrides_params"):
        conf = {}
    # An operator may have put something else of its own in `self.params`.
    own = task_params if isinstance(task_params, Mapping) else None
    return copy.deepcopy(merge_params(dag_params, own, conf).validate())


class DagParam(Reference):
    """An argument of a `@dag` function: the run's value for the param of that name."""

    def __init__(self, current_dag: DAG, name: str, default: Any = NOTSET) -> None:
        if default is not NOTSET:
            current_dag.params[name] = default
        self._name = name

    def resolve(self, context: Any) -> Any:
        for values in (context["dag_run"].conf, context["params"]):
            if self._name in values:
                return values[self._name]
        raise AirflowException(f"Param {self._name!r} has no default. Give it a value in the run's conf.")

    def __str__(self) -> str:
        return f"{{{{ params.{self._name} }}}}"
