"""Mapped tasks: `Operator.partial(...).expand(...)`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from tradewind.sdk import scope
from tradewind.sdk.arguments import InvalidArguments, not_supported, refuse_unknown
from tradewind.sdk.callables import parameters_of
from tradewind.sdk.default_args import argument_names, defaults_for
from tradewind.sdk.expansion import Expansion, Product, Rows
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.references import sources_of

_BASE_ARGUMENTS = frozenset(parameters_of(BaseOperator.__init__).names[1:])
# The scheduler reads the other base arguments before any instance exists, so they cannot vary between instances.
_VARIABLE = {"params", "do_xcom_push", "multiple_outputs", "inlets", "outlets", "pre_execute", "post_execute"} | {
    name for name in _BASE_ARGUMENTS if name.endswith("_callback")
}
_PLACE = (
    "task_id task_group upstream_task_ids downstream_task_ids _dag _feeds_mapping "
    "is_setup is_teardown on_failure_fail_dagrun trigger_rule start_date end_date"
)
_OWN = ("_as_built", "_built")
_SHOWN = ("ui_color", "ui_fgcolor", "custom_operator_name", "template_fields", "template_ext", "operator_extra_links")


def refuse_overlap(shared: Collection[str], mapped: Collection[str]) -> None:
    if both := sorted(set(shared).intersection(mapped)):
        raise InvalidArguments(
            f"The argument {both[0]!r} is given to partial() and expanded over. Keep one of the two."
        )


def _refuse_fixed(names: Collection[str]) -> None:
    if fixed := sorted(_BASE_ARGUMENTS.intersection(names) - _VARIABLE):
        raise InvalidArguments(f"{fixed[0]!r} is the same for every instance of a mapped task. Give it to partial().")


class OperatorPartial:
    def __init__(self, operator_class: type[BaseOperator], kwargs: dict[str, Any]) -> None:
        self.operator_class = operator_class
        self._check_names(kwargs)
        dag, group = scope.placement(kwargs.get("dag"), kwargs.get("task_group"))
        self.kwargs = kwargs | {"dag": dag, "task_group": group}

    def _check_names(self, names: Collection[str]) -> None:
        known = argument_names(self.operator_class)
        if unknown := set(names) - known - {"provide_context"}:
            refuse_unknown(self.operator_class.__name__, unknown, known)

    def expand(self, **mapped_kwargs: Any) -> MappedOperator:
        self._check_names(mapped_kwargs)
        _refuse_fixed(mapped_kwargs)
        refuse_overlap(self.kwargs, mapped_kwargs)
        return MappedOperator(self.operator_class, self.kwargs, Product(mapped_kwargs), strict=False)

    def expand_kwargs(self, kwargs: Any, *, strict: bool = True) -> MappedOperator:
        return MappedOperator(self.operator_class, self.kwargs, Rows(kwargs), strict=strict)


class MappedOperator(BaseOperator):
    """Holds a mapped task's place in the DAG. Each instance builds the real operator from its own arguments."""

    is_mapped = True

    def __init__(
        self, operator_class: type[BaseOperator], partial_kwargs: dict[str, Any], expand_input: Expansion, strict: bool
    ) -> None:
        self._operator_class = operator_class
        self.partial_kwargs: dict[str, Any] = partial_kwargs | {"default_args": defaults_for(partial_kwargs)}
        self.expand_input = expand_input
        self._strict = strict
        for name in _SHOWN:
            if not isinstance(shown := getattr(operator_class, name), property):
                setattr(self, name, shown)
        super().__init__(**{name: value for name, value in self.partial_kwargs.items() if name in _BASE_ARGUMENTS})
        if group := self.get_closest_mapped_task_group():
            not_supported(f"Expanding task {self.task_id!r} inside the mapped group {group.group_id!r}")
        self._as_built = dict(self.__dict__)

    @property
    def operator_class(self) -> type[BaseOperator]:
        return self._operator_class

    def __repr__(self) -> str:
        return f"<Mapped({self.task_type}): {self.task_id}>"

    def set_xcomargs_dependencies(self) -> None:
        shared = [self.partial_kwargs.get(name) for name in self.template_fields]
        self.set_upstream(sources_of(shared) + self.expand_input.sources())

    def resolve_template_files(self) -> None:
        """There are no fields until an instance has been built."""

    def lend_place(self, operator: BaseOperator) -> None:
        for name in _PLACE.split():
            setattr(operator, name, getattr(self, name))

    def _merged(self, mapped: Mapping[str, Any]) -> dict[str, Any]:
        _refuse_fixed(mapped)
        if self._strict:
            refuse_overlap(self.partial_kwargs, mapped)
        return {**self.partial_kwargs, **mapped}

    def build_ahead(self) -> None:
        """Do now what each fork would otherwise do for itself in `unmap`."""

    def unmap(self, resolve: Mapping[str, Any]) -> BaseOperator:
        """The real operator, for the instance whose expanded arguments these are."""
        operator = self.operator_class.__new__(self.operator_class)
        operator._stands_for = self
        operator.__init__(**self._merged(resolve))  # type: ignore[misc]
        # What the DAG file or a cluster policy has set on the task since it was made.
        for name, value in self.__dict__.items():
            if name not in _OWN and (name not in self._as_built or value is not self._as_built[name]):
                setattr(operator, name, value)
        return operator
