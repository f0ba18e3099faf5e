"""Operators that providers have dropped, as their successors with the old arguments.

Each class is built when it is first asked for, as only then is its provider needed.
"""

from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from typing import Any

from tradewind.sdk.arguments import InvalidValue


def _provided(module: str, name: str) -> Any:
    return getattr(import_module(f"airflow.providers.{module}"), name)


def _for_database(hook_module: str, system: str) -> type:
    hook, argument = _provided(hook_module, f"{system}Hook"), f"{system.lower()}_conn_id"

    class Operator(_provided("common.sql.operators.sql", "SQLExecuteQueryOperator")):  # type: ignore[misc]
        def __init__(self, **kwargs: Any) -> None:
            # The old argument has a name of its own for each database, so `default_args` cannot fill it in.
            shared = kwargs.get("default_args") or {}
            conn_id = kwargs.pop(argument, None) or shared.get(argument)
            kwargs["conn_id"] = conn_id or kwargs.get("conn_id") or hook.default_conn_name
            super().__init__(**kwargs)

    return Operator


def _snowflake() -> type:
    class Operator(_for_database("snowflake.hooks.snowflake", "Snowflake")):  # type: ignore[misc]
        def __init__(
            self,
            *,
            warehouse: str | None = None,
            database: str | None = None,
            role: str | None = None,
            schema: str | None = None,
            authenticator: str | None = None,
            session_parameters: dict[str, Any] | None = None,
            hook_params: dict[str, Any] | None = None,
            **kwargs: Any,
        ) -> None:
            session = {"warehouse": warehouse, "database": database, "role": role, "schema": schema}
            given = {**session, "authenticator": authenticator, "session_parameters": session_parameters}
            given = {name: value for name, value in given.items() if value is not None}
            super().__init__(hook_params=given | (hook_params or {}), **kwargs)

    return Operator


def _gcs_to_bigquery() -> type:
    class Operator(_provided("google.cloud.transfers.gcs_to_bigquery", "GCSToBigQueryOperator")):  # type: ignore[misc]
        def __init__(
            self,
            *,
            bigquery_conn_id: str | None = None,
            google_cloud_storage_conn_id: str | None = None,
            autodetect: bool = False,
            **kwargs: Any,
        ) -> None:
            if bigquery_conn_id and google_cloud_storage_conn_id not in (None, bigquery_conn_id):
                raise InvalidValue(
                    "bigquery_conn_id and google_cloud_storage_conn_id differ, and the Google provider now uses one "
                    "connection for both. Give gcp_conn_id alone."
                )
            if conn_id := bigquery_conn_id or google_cloud_storage_conn_id:
                kwargs["gcp_conn_id"] = conn_id
            super().__init__(autodetect=autodetect, **kwargs)

    return Operator


_BUILDERS: dict[str, Callable[[], type]] = {
    "GoogleCloudStorageToBigQueryOperator": _gcs_to_bigquery,
    "JdbcOperator": partial(_for_database, "jdbc.hooks.jdbc", "Jdbc"),
    "MsSqlOperator": partial(_for_database, "microsoft.mssql.hooks.mssql", "MsSql"),
    "OracleOperator": partial(_for_database, "oracle.hooks.oracle", "Oracle"),
    "SnowflakeOperator": _snowflake,
}


@cache
def __getattr__(name: str) -> type:
    if name not in _BUILDERS:
        raise AttributeError(name)
    return type(name, (_BUILDERS[name](),), {"__module__": __name__})
