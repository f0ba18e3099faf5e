"""Tasks that run BigQuery jobs."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from hashlib import md5
from typing import Any
from uuid import uuid4

from tradewind.integrations.bigquery.hook import (
    DEFAULT_CONNECTION,
    OLD_DEFAULT_CONNECTION,
    POLL_INTERVAL,
    BigQueryHook,
    JobTrigger,
)
from tradewind.sdk.arguments import InvalidArguments, InvalidValue, as_list, not_supported
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensor import defers

# A project's id may itself begin with a domain and a colon.
_TABLE = re.compile(r"(?:(?P<projectId>.+)[:.])?(?P<datasetId>[^:.]+)\.(?P<tableId>[^:.]+)")


class BigQueryBaseOperator(BaseOperator):
    """Stopping the task cancels its job."""

    ui_color = "#a1bbff"
    default_conn_id = DEFAULT_CONNECTION

    def __init__(
        self,
        *,
        gcp_conn_id: str | None = None,
        bigquery_conn_id: str | None = None,
        project_id: str | None = None,
        location: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
        cancel_on_kill: bool = True,
        poll_interval: float = POLL_INTERVAL,
        delegate_to: None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if delegate_to:
            not_supported(f"delegate_to (task {self.task_id!r})", "Use impersonation_chain.")
        self.gcp_conn_id = bigquery_conn_id or gcp_conn_id or self.default_conn_id
        self.project_id, self.location, self.impersonation_chain = project_id, location, impersonation_chain
        self.cancel_on_kill, self.poll_interval = cancel_on_kill, poll_interval

    @property
    def _access(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("gcp_conn_id", "project_id", "location", "impersonation_chain")}

    @cached_property
    def hook(self) -> BigQueryHook:
        return BigQueryHook(**self._access)

    def on_kill(self) -> None:
        if self.cancel_on_kill:
            self.hook.cancel()


class BigQueryInsertJobOperator(BigQueryBaseOperator):
    """Runs a job of any kind, given as the API's `configuration`, and returns its id."""

    template_fields: Sequence[str] = ("configuration", "job_id", "gcp_conn_id", "impersonation_chain", "project_id")
    template_ext = (".json", ".sql")

    def __init__(
        self,
        *,
        configuration: Mapping[str, Any] | str,
        job_id: str | None = None,
        force_rerun: bool = True,
        reattach_states: Collection[str] | None = None,
        result_timeout: float | None = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.configuration, self.job_id = configuration, job_id
        self.force_rerun, self.reattach_states = force_rerun, as_list(reattach_states)
        self.result_timeout, self.deferrable = result_timeout, defers(deferrable)

    def execute(self, context: Any) -> str:
        given = json.loads(self.configuration) if isinstance(self.configuration, str) else self.configuration
        labels = {"airflow-dag": self.dag_id.lower(), "airflow-task": self.task_id.lower().replace(".", "-")}
        if not all(re.fullmatch(r"[\w-]{,63}", value) for value in labels.values()):
            labels = {}
        configuration = {**given, "labels": labels | (given.get("labels") or {})}
        reattach = None if self.force_rerun else self.reattach_states
        job = self.hook.start(configuration, self._job_id(context, given), reattach)
        self.xcom_push(context, "job_id_path", f"{job.project}:{job.location}:{job.job_id}")
        if self.deferrable and not self.hook.finished():
            access = self._access | {"project_id": job.project, "location": job.location}
            trigger = JobTrigger(access, job.job_id, self.poll_interval, self.cancel_on_kill)
            self.defer(trigger=trigger, method_name="execute_complete", timeout=self.result_timeout)
        try:
            self.hook.wait(self.result_timeout, self.poll_interval)
        except TimeoutError:
            self.on_kill()  # or a retry would run beside it
            raise
        return str(job.job_id)

    def execute_complete(self, context: Any, event: dict[str, Any]) -> str:
        hook = BigQueryHook(**event["access"])
        hook.attach(event["job_id"])
        hook.wait()
        return str(event["job_id"])

    def _job_id(self, context: Any, configuration: Mapping[str, Any]) -> str:
        """Without `force_rerun`, every try of the same work has the same id."""
        work = json.dumps(configuration, sort_keys=True).encode()
        suffix = uuid4().hex if self.force_rerun else md5(work, usedforsecurity=False).hexdigest()
        stem = self.job_id or f"airflow_{self.dag_id}_{self.task_id}_{context['run_id']}"
        return re.sub(r"[^\w-]", "_", f"{stem}_{suffix}", flags=re.ASCII)


class BigQueryExecuteQueryOperator(BigQueryBaseOperator):
    """Runs a query, or a list of them in turn, and returns the job's id or a list of those."""

    template_fields: Sequence[str] = (
        *("sql", "destination_dataset_table", "labels", "query_params", "gcp_conn_id", "impersonation_chain"),
    )
    template_ext = (".sql",)

    def __init__(
        self,
        *,
        sql: str | Sequence[str] | None = None,
        bql: str | Sequence[str] | None = None,
        destination_dataset_table: str | None = None,
        write_disposition: str = "WRITE_EMPTY",
        create_disposition: str = "CREATE_IF_NEEDED",
        allow_large_results: bool = False,
        flatten_results: bool | None = None,
        use_legacy_sql: bool = True,
        udf_config: list[Any] | None = None,
        maximum_billing_tier: int | None = None,
        maximum_bytes_billed: float | None = None,
        schema_update_options: Collection[str] | None = None,
        query_params: list[Any] | None = None,
        labels: dict[str, str] | None = None,
        priority: str = "INTERACTIVE",
        time_partitioning: dict[str, Any] | None = None,
        cluster_fields: list[str] | None = None,
        encryption_configuration: dict[str, str] | None = None,
        api_resource_configs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql = bql if sql is None else sql
        if self.sql is None:
            raise InvalidArguments(f"{type(self).__name__} is missing the argument 'sql'.")
        self.destination_dataset_table, self.query_params, self.labels = destination_dataset_table, query_params, labels
        self.use_legacy_sql, self.api_resource_configs = use_legacy_sql, api_resource_configs or {}
        self._options = {
            "priority": priority,
            "userDefinedFunctionResources": udf_config,
            "maximumBillingTier": maximum_billing_tier,
            "maximumBytesBilled": None if maximum_bytes_billed is None else str(int(maximum_bytes_billed)),
            "schemaUpdateOptions": as_list(schema_update_options) or None,
            "timePartitioning": time_partitioning or None,
            "clustering": {"fields": cluster_fields} if cluster_fields else None,
            "destinationEncryptionConfiguration": encryption_configuration,
        }
        # BigQuery refuses these in a script, and in a statement that names its own table.
        self._destination_options = {
            "writeDisposition": write_disposition,
            "createDisposition": create_disposition,
            "allowLargeResults": allow_large_results,
            "flattenResults": flatten_results,
        }

    def execute(self, context: Any) -> str | list[str]:
        job_ids = []
        for sql in as_list(self.sql):
            job_ids.append(self.hook.start(self._configuration(sql)).job_id)
            self.hook.wait(poll_interval=self.poll_interval)
        result: str | list[str] = job_ids[0] if isinstance(self.sql, str) else job_ids
        self.xcom_push(context, "job_id", result)
        return result

    def _configuration(self, sql: str) -> dict[str, Any]:
        query = {"query": sql, "useLegacySql": self.use_legacy_sql, "queryParameters": self.query_params}
        query |= self._options
        if self.destination_dataset_table:
            query |= {"destinationTable": self._destination(self.destination_dataset_table)} | self._destination_options
        query = {name: value for name, value in query.items() if value is not None}
        query |= self.api_resource_configs.get("query", {})
        return self.api_resource_configs | {"query": query} | ({"labels": self.labels} if self.labels else {})

    def _destination(self, name: str) -> dict[str, str]:
        if not (match := _TABLE.fullmatch(name.strip().strip("`"))):
            raise InvalidValue(f"destination_dataset_table is {name!r}. Write dataset.table or project.dataset.table.")
        return match.groupdict(self.hook.client.project)


class BigQueryOperator(BigQueryExecuteQueryOperator):
    """Airflow 1.10's name, with its default Connection."""

    default_conn_id = OLD_DEFAULT_CONNECTION
