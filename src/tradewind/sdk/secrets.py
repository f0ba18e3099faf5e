"""Where Variables and Connections are looked for: the site's secrets backend, the environment, then the store."""

import logging
import os
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from tradewind import settings
from tradewind.model.requests import GetConnection, GetVariable
from tradewind.sdk import site
from tradewind.sdk.connection import Connection
from tradewind.sdk.exceptions import AirflowConfigException, AirflowNotFoundException, AirflowSecretsBackendAccessDenied
from tradewind.sdk.logs import LoggingMixin
from tradewind.sdk.secret_files import read_connections, read_variables
from tradewind.sdk.sensitive import DEFAULT_SENSITIVE_FIELDS as DEFAULT_SENSITIVE_FIELDS
from tradewind.sdk.sensitive import mask_secret as mask_secret
from tradewind.sdk.sensitive import redact as redact
from tradewind.sdk.sensitive import should_hide_value_for_key as should_hide_value_for_key

T = TypeVar("T")

CONN_ENV_PREFIX = "AIRFLOW_CONN_"
VAR_ENV_PREFIX = "AIRFLOW_VAR_"

log = logging.getLogger(__name__)


class BaseSecretsBackend:
    """Override `get_variable`, and `get_conn_value` or `get_connection`. None means that it is not kept here."""

    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return f"{path_prefix}{sep}{secret_id}"

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return None

    def get_config(self, key: str) -> str | None:
        return None

    def get_conn_uri(self, conn_id: str) -> str | None:
        return None

    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        """The connection as a URI or as JSON."""
        return self.get_conn_uri(conn_id)

    def deserialize_connection(self, conn_id: str, value: str) -> Connection:
        return Connection.parse(value, conn_id)

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        if type(self).get_connections is not BaseSecretsBackend.get_connections:  # written for Airflow 1.10
            return next(iter(self.get_connections(conn_id)), None)
        return self._from_value(conn_id)

    def get_connections(self, conn_id: str) -> list[Connection]:
        own = type(self).get_connections is not BaseSecretsBackend.get_connections
        connection = self._from_value(conn_id) if own else self.get_connection(conn_id)
        return [connection] if connection else []

    def _from_value(self, conn_id: str) -> Connection | None:
        value = self.get_conn_value(conn_id)
        return self.deserialize_connection(conn_id, value) if value else None


class EnvironmentVariablesBackend(BaseSecretsBackend):
    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return os.environ.get(VAR_ENV_PREFIX + key.upper())

    def get_conn_value(self, conn_id: str, team_name: str | None = None) -> str | None:
        return os.environ.get(CONN_ENV_PREFIX + conn_id.upper())


class MetastoreBackend(BaseSecretsBackend):
    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return site.ask(GetVariable(key))

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        record = site.ask(GetConnection(conn_id))
        return Connection.from_record(record) if record else None


class LocalFilesystemBackend(BaseSecretsBackend, LoggingMixin):
    """Reads its files at each lookup, so that an edit counts at once."""

    def __init__(self, variables_file_path: str | None = None, connections_file_path: str | None = None) -> None:
        self.variables_file = variables_file_path
        self.connections_file = connections_file_path

    def get_variable(self, key: str, team_name: str | None = None) -> str | None:
        return load_variables(self.variables_file).get(key) if self.variables_file else None

    def get_connection(self, conn_id: str, team_name: str | None = None) -> Connection | None:
        return load_connections_dict(self.connections_file).get(conn_id) if self.connections_file else None


def load_variables(file_path: str) -> dict[str, str]:
    return {variable.key: variable.value for variable in read_variables(file_path)}


def load_connections_dict(file_path: str) -> dict[str | None, Connection]:
    return {connection.conn_id: connection for connection in read_connections(file_path)}


_ENVIRONMENT = EnvironmentVariablesBackend()
_STORE = MetastoreBackend()


def get_custom_secret_backend() -> BaseSecretsBackend | None:
    return _configured_backend(settings.current())


def ensure_secrets_loaded() -> list[BaseSecretsBackend]:
    """The backends in the order in which they are asked."""
    return [backend for backend in (get_custom_secret_backend(), _ENVIRONMENT, _STORE) if backend is not None]


@cache
def _configured_backend(conf: settings.Settings) -> BaseSecretsBackend | None:
    for section, key in (("workers", "secrets_backend"), ("secrets", "backend")):
        if conf.get(section, key):
            backend_class = conf.getimport(section, key)
            try:
                backend: BaseSecretsBackend = backend_class(**conf.getjson(section, f"{key}_kwargs", fallback={}))
            except TypeError as error:
                raise AirflowConfigException(f"[{section}] {key}_kwargs does not suit the backend: {error}") from error
            return backend
    return None


def _first(name: str, look: Callable[[BaseSecretsBackend], T | None]) -> T | None:
    for backend in ensure_secrets_loaded():
        try:
            found = look(backend)
        except AirflowSecretsBackendAccessDenied:
            raise
        except Exception:
            # Sites rely on Airflow's habit of going on when an outside service fails. Our own places must answer.
            if type(backend).__module__ == __name__:
                raise
            log.exception("%s could not be asked for %s; trying the next place", type(backend).__name__, name)
        else:
            if found is not None:
                return found
    return None


def find_variable(key: str) -> Any:
    """The Variable's text, or None. A user's backend may give a value that it has already decoded."""
    return _first(f"the Variable {key!r}", lambda backend: backend.get_variable(key))


def find_connection(conn_id: str) -> Connection:
    name = f"the Connection {conn_id!r}"
    connection = _first(name, lambda backend: backend.get_connection(conn_id)) if conn_id else None
    if connection is None:
        raise AirflowNotFoundException(
            f"The conn_id `{conn_id}` isn't defined. Add it with `tradewind connections add`, "
            f"or set {CONN_ENV_PREFIX}{str(conn_id).upper()}."
        )
    connection.hide_secrets()
    return connection
