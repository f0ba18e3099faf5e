"""The base of clients for outside systems."""

from __future__ import annotations

import sys
from functools import cache
from pkgutil import resolve_name
from typing import Any

from tradewind.sdk import providers
from tradewind.sdk.connection import Connection
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.logs import LoggingMixin
from tradewind.sdk.secrets import find_connection

# By name, as the operators are built on this module.
_BUILT_IN = [
    {"connection-type": "fs", "hook-class-name": "tradewind.operators.files.FSHook"},
    {"connection-type": "kubernetes", "hook-class-name": "tradewind.integrations.kubernetes.hook.KubernetesHook"},
    {"connection-type": "sqlite", "hook-class-name": "tradewind.integrations.sql.sqlite.SqliteHook"},
    {"connection-type": "postgres", "hook-class-name": "tradewind.integrations.sql.postgres.PostgresHook"},
    {"connection-type": "mysql", "hook-class-name": "tradewind.integrations.sql.mysql.MySqlHook"},
    {"connection-type": "http", "hook-class-name": "tradewind.integrations.http.HttpHook"},
    {"connection-type": "smtp", "hook-class-name": "tradewind.integrations.email.operators.SmtpHook"},
    {"connection-type": "ssh", "hook-class-name": "tradewind.integrations.ssh.hook.SSHHook"},
    {"connection-type": "sftp", "hook-class-name": "tradewind.integrations.ssh.sftp.SFTPHook"},
    {"connection-type": "slack", "hook-class-name": "tradewind.integrations.slack.hooks.SlackHook"},
    {"connection-type": "slackwebhook", "hook-class-name": "tradewind.integrations.slack.hooks.SlackWebhookHook"},
    {"connection-type": "wasb", "hook-class-name": "tradewind.integrations.azure_blob.WasbHook"},
]
# The first class imported for each connection type.
_IMPORTED: dict[str, type[BaseHook]] = {}


class BaseHook(LoggingMixin):
    _log_config_logger_name = "airflow.task.hooks"

    conn_name_attr: str  # the argument that takes the connection's id

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if isinstance(conn_type := vars(cls).get("conn_type"), str) and hasattr(cls, "conn_name_attr"):
            _IMPORTED.setdefault(conn_type, cls)

    def __init__(self, logger_name: str | None = None, *, source: Any = None) -> None:
        """Airflow 1.10 required `source`, and did nothing with it."""
        super().__init__()
        self._logger_name = logger_name if isinstance(logger_name, str) else None

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return find_connection(conn_id)

    @classmethod
    def get_connections(cls, conn_id: str) -> list[Connection]:
        return [cls.get_connection(conn_id)]

    @classmethod
    async def aget_connection(cls, conn_id: str) -> Connection:
        return await Connection.async_get(conn_id)

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    @classmethod
    async def aget_hook(cls, conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
        return (await cls.aget_connection(conn_id)).get_hook(hook_params=hook_params)

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define get_conn()")

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {}


def hook_for(connection: Connection, params: dict[str, Any]) -> Any:
    hook_class: Any = hook_class_for(connection)
    common_sql = sys.modules.get("airflow.providers.common.sql.hooks.sql")
    if common_sql and hook_class.__module__.startswith("tradewind.integrations.sql"):
        # Many providers bring common-sql along. Its operators take only hooks of its own class, and repeat the
        # connection's extras as arguments, which a built-in hook reads for itself.
        hook_class, extras = _joined(hook_class, vars(common_sql).get("DbApiHook", BaseHook)), connection.extra_dejson
        params = {name: value for name, value in params.items() if (name, value) not in extras.items()}
    return hook_class(**{hook_class.conn_name_attr: connection.conn_id}, **params)


@cache
def _joined(own: type[BaseHook], theirs: type) -> type[BaseHook]:
    return type(own.__name__, (own, theirs), {"__module__": own.__module__})


def hook_class_for(connection: Connection) -> type[BaseHook]:
    """The hook for the connection's type: a provider's, a built-in one, or else one that has been imported."""
    built_in = [entry for entry in _BUILT_IN if entry["connection-type"] == connection.conn_type]
    # Reading what is installed takes far longer than a task, and only Airflow's own providers replace a built-in.
    provided = providers.offered("connection-types") if not built_in or providers.folders() else []
    for entry in [*provided, *built_in]:
        if entry["connection-type"] == connection.conn_type:
            declared: type[BaseHook] = resolve_name(entry["hook-class-name"])
            return declared
    if connection.conn_type in _IMPORTED:
        return _IMPORTED[connection.conn_type]
    raise AirflowException(
        f"Connection {connection.conn_id!r} has the type {connection.conn_type!r}, for which no hook is known. "
        "Install its provider with `tradewind providers install`, or import its hook class."
    )
