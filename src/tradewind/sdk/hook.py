"""The base of clients for outside systems."""

from __future__ import annotations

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


def hook_class_for(connection: Connection) -> type[BaseHook]:
    """The hook for the connection's type: a built-in one, a provider's, or else one that has been imported."""
    for entry in [*_BUILT_IN, *providers.offered("connection-types")]:
        if entry["connection-type"] == connection.conn_type:
            declared: type[BaseHook] = resolve_name(entry["hook-class-name"])
            return declared
    if connection.conn_type in _IMPORTED:
        return _IMPORTED[connection.conn_type]
    raise AirflowException(
        f"Connection {connection.conn_id!r} has the type {connection.conn_type!r}, for which no hook is known. "
        "Install its provider, or import its hook class."
    )
