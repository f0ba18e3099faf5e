"""Tasks that fail unless the data is as it should be."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from tradewind.integrations.sql.operators import BaseSQLOperator
from tradewind.sdk.arguments import InvalidValue, refuse_unknown, whole_number

_MEASURES = {
    "null_check": "SUM(CASE WHEN {column} IS NULL THEN 1 ELSE 0 END)",
    "distinct_check": "COUNT(DISTINCT {column})",
    "unique_check": "COUNT({column}) - COUNT(DISTINCT {column})",
    "min": "MIN({column})",
    "max": "MAX({column})",
}
# Each comparison that must hold, and the side to which a tolerance moves its bound.
_BOUNDS = {
    "greater_than": [(operator.gt, -1)],
    "geq_to": [(operator.ge, -1)],
    "less_than": [(operator.lt, 1)],
    "leq_to": [(operator.le, 1)],
    "equal_to": [(operator.ge, -1), (operator.le, 1)],
}
_RATIOS = {
    "max_over_min": lambda now, then: max(now, then) / min(now, then),
    "relative_diff": lambda now, then: abs(now - then) / then,
}


def _meets(value: Any, condition: str, bound: Any, tolerance: float | None = None) -> bool:
    if value is None:
        return False
    if isinstance(bound, float):  # a Decimal such as 0.1 equals no float
        value = float(value)
    return all(
        compare(value, bound + side * abs(bound) * tolerance if tolerance else bound)
        for compare, side in _BOUNDS[condition]
    )


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


class _Check(BaseSQLOperator):
    template_fields: Sequence[str] = ("sql", *BaseSQLOperator.template_fields)
    ui_color = "#fff7e6"

    def faults(self) -> list[str]:
        raise NotImplementedError

    def execute(self, context: Any = None) -> None:
        if faults := self.faults():
            self._raise_exception(f"The check failed: {'; '.join(faults)}.")
        self.log.info("The check passed.")


class SQLCheckOperator(_Check):
    """Every value in the first row must be true."""

    def __init__(self, *, sql: str, parameters: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sql = sql
        self.parameters = parameters

    def faults(self) -> list[str]:
        row = self._first_row(self.sql, self.parameters)
        return [] if all(row) else [f"not every value of {row} is true"]


class SQLValueCheckOperator(SQLCheckOperator):
    """Every value in the first row must be `pass_value`, give or take the fraction `tolerance`."""

    template_fields: Sequence[str] = ("pass_value", *_Check.template_fields)

    def __init__(self, *, pass_value: Any, tolerance: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pass_value = pass_value
        self.tol = None if tolerance is None else float(tolerance)

    def faults(self) -> list[str]:
        row = self._first_row(self.sql, self.parameters)
        margin = f" within {self.tol:.1%}" if self.tol else ""
        return [f"{value!r} is not {self.pass_value!r}{margin}" for value in row if not self._passes(value)]

    def _passes(self, value: Any) -> bool:
        if (wanted := _number(self.pass_value)) is None:
            return str(value) == str(self.pass_value)
        return _meets(_number(value), "equal_to", wanted, self.tol)


class SQLThresholdCheckOperator(_Check):
    """The first value must lie between two bounds, each a number or a query."""

    template_fields: Sequence[str] = ("min_threshold", "max_threshold", *_Check.template_fields)

    def __init__(self, *, sql: str, min_threshold: Any, max_threshold: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sql = sql
        self.min_threshold, self.max_threshold = min_threshold, max_threshold

    def faults(self) -> list[str]:
        value = self._first_row(self.sql)[0]
        low, high = (
            self._first_row(bound)[0] if _number(bound) is None else float(bound)
            for bound in (self.min_threshold, self.max_threshold)
        )
        within = None not in (low, high) and _meets(value, "geq_to", low) and _meets(value, "leq_to", high)
        return [] if within else [f"{value} is not between {low} and {high}"]


class SQLIntervalCheckOperator(_Check):
    """The ratio of each metric on the run's day to that of `days_back` days before must be under its threshold."""

    template_fields: Sequence[str] = ("sql1", "sql2", *BaseSQLOperator.template_fields)

    def __init__(
        self,
        *,
        table: str,
        metrics_thresholds: Mapping[str, float],
        date_filter_column: str = "ds",
        days_back: int = -7,
        ratio_formula: str = "max_over_min",
        ignore_zero: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if ratio_formula not in _RATIOS:
            raise InvalidValue(f"ratio_formula cannot be {ratio_formula!r}. Use {' or '.join(_RATIOS)}.")
        self.table, self.metrics_thresholds = table, metrics_thresholds
        self.ratio_formula, self.ignore_zero = ratio_formula, ignore_zero
        self.days_back = -abs(whole_number("days_back", days_back))
        select = f"SELECT {', '.join(metrics_thresholds)} FROM {table} WHERE {date_filter_column} = "
        self.sql1 = select + "'{{ ds }}'"
        self.sql2 = select + f"'{{{{ macros.ds_add(ds, {self.days_back}) }}}}'"

    def faults(self) -> list[str]:
        rows = zip(self.metrics_thresholds.items(), self._first_row(self.sql1), self._first_row(self.sql2), strict=True)
        return [
            f"{metric} went from {then} to {now}, and its threshold is {limit}"
            for (metric, limit), now, then in rows
            if not self._passes(now, then, limit)
        ]

    def _passes(self, now: Any, then: Any, limit: float) -> bool:
        if now is None or then is None:
            return False
        return bool(_RATIOS[self.ratio_formula](now, then) < limit) if now and then else self.ignore_zero


class _TableCheck(_Check):
    def __init__(self, *, table: str, partition_clause: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = table
        self.partition_clause = partition_clause

    def _source(self, check: Mapping[str, Any]) -> str:
        clauses = [f"({clause})" for clause in (self.partition_clause, check.get("partition_clause")) if clause]
        return f"FROM {self.table}" + (f" WHERE {' AND '.join(clauses)}" if clauses else "")


class SQLColumnCheckOperator(_TableCheck):
    """`column_mapping` is `{column: {measure: {condition: bound}}}`."""

    template_fields: Sequence[str] = ("table", "partition_clause", "column_mapping", *BaseSQLOperator.template_fields)

    def __init__(self, *, column_mapping: Mapping[str, Any], accept_none: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.column_mapping = column_mapping
        self.accept_none = accept_none
        for column, checks in column_mapping.items():
            for measure, check in checks.items():
                owner = f"The check of column {column!r}"
                if measure not in _MEASURES:
                    refuse_unknown(owner, [measure], _MEASURES)
                if unknown := check.keys() - {*_BOUNDS, "tolerance", "partition_clause"}:
                    refuse_unknown(owner, unknown, _BOUNDS)
                if not check.keys() & _BOUNDS:
                    raise InvalidValue(f"{owner} has no condition for {measure}. Use {', '.join(_BOUNDS)}.")

    def faults(self) -> list[str]:
        found = []
        for column, checks in self.column_mapping.items():
            for measure, check in checks.items():
                (value,) = self._first_row(f"SELECT {_MEASURES[measure].format(column=column)} {self._source(check)}")
                value = 0 if value is None and self.accept_none else value
                found += [
                    f"{measure} of {column} is {value}, which is not {condition} {check[condition]}"
                    for condition in _BOUNDS
                    if condition in check and not _meets(value, condition, check[condition], check.get("tolerance"))
                ]
        return found


class SQLTableCheckOperator(_TableCheck):
    """`checks` is `{name: {"check_statement": condition}}`. A condition is on each row, or on aggregates."""

    template_fields: Sequence[str] = ("table", "partition_clause", "checks", *BaseSQLOperator.template_fields)

    def __init__(self, *, checks: Mapping[str, Any], accept_none: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.checks = checks
        self.accept_none = accept_none
        for name, check in checks.items():
            if "check_statement" not in check:
                raise InvalidValue(f"The check {name!r} has no check_statement. Give it a condition in SQL.")

    def faults(self) -> list[str]:
        found = []
        for name, check in self.checks.items():
            verdicts = f"SELECT CASE WHEN {check['check_statement']} THEN 1 ELSE 0 END AS ok {self._source(check)}"
            (worst,) = self._first_row(f"SELECT MIN(ok) FROM ({verdicts}) verdicts")
            if worst == 0:
                found.append(f"{name} ({check['check_statement']}) does not hold")
            elif worst is None and not self.accept_none:
                found.append(f"{name} has no rows to check")
        return found
