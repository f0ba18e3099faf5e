"""The SQL checks, with their queries run as BigQuery jobs."""

from collections.abc import Sequence
from typing import Any

from tradewind.integrations.bigquery.operators import BigQueryBaseOperator
from tradewind.integrations.sql import checks
from tradewind.integrations.sql.operators import BaseSQLOperator
from tradewind.integrations.waiting import note_not_deferred
from tradewind.sdk.arguments import refuse_unknown

_ACCESS = ("gcp_conn_id", "impersonation_chain", "labels")


class _BigQueryCheck(BigQueryBaseOperator, BaseSQLOperator):
    def __init__(
        self,
        *,
        use_legacy_sql: bool = True,
        labels: dict[str, str] | None = None,
        query_params: list[Any] | None = None,
        encryption_configuration: dict[str, str] | None = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        if for_databases := kwargs.keys() & {"conn_id", "database", "hook_params"}:
            refuse_unknown(type(self).__name__, for_databases, ["gcp_conn_id"])
        super().__init__(**kwargs)
        self.use_legacy_sql, self.labels, self.query_params = use_legacy_sql, labels, query_params
        self.encryption_configuration, self.deferrable = encryption_configuration, deferrable

    def _first_row(self, sql: str, parameters: Any = None) -> list[Any]:
        note_not_deferred(self, self.deferrable)
        query = {
            "query": sql,
            "useLegacySql": self.use_legacy_sql,
            "queryParameters": self.query_params or parameters,
            "destinationEncryptionConfiguration": self.encryption_configuration,
        }
        query = {name: value for name, value in query.items() if value is not None}
        job = self.hook.start({"query": query, "labels": self.labels or {}})
        self.hook.wait(poll_interval=self.poll_interval)
        if (row := next(iter(job.result(max_results=1)), None)) is None:
            self._raise_exception(f"The query returned no rows: {sql}")
        return list(row.values())


class BigQueryCheckOperator(_BigQueryCheck, checks.SQLCheckOperator):
    template_fields: Sequence[str] = ("sql", "query_params", *_ACCESS)


class BigQueryValueCheckOperator(_BigQueryCheck, checks.SQLValueCheckOperator):
    template_fields: Sequence[str] = ("sql", "pass_value", *_ACCESS)


class BigQueryIntervalCheckOperator(_BigQueryCheck, checks.SQLIntervalCheckOperator):
    template_fields: Sequence[str] = ("sql1", "sql2", *_ACCESS)


class BigQueryColumnCheckOperator(_BigQueryCheck, checks.SQLColumnCheckOperator):
    template_fields: Sequence[str] = ("table", "partition_clause", "column_mapping", *_ACCESS)


class BigQueryTableCheckOperator(_BigQueryCheck, checks.SQLTableCheckOperator):
    template_fields: Sequence[str] = ("table", "partition_clause", "checks", *_ACCESS)
