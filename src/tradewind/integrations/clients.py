"""What it takes to build a system's client: its library, and the options in its Connection."""

import re
from importlib import import_module
from typing import Any

from tradewind.model.errors import missing_extra
from tradewind.sdk.connection import Connection, InvalidConnection

# By the library's top package: the system, and the extra that installs it.
_EXTRAS = {
    "azure": ("Azure Blob Storage", "azure"),
    "google": ("BigQuery", "bigquery"),
    "pandas": ("get_pandas_df", "pandas"),
    "papermill": ("PapermillOperator", "papermill"),
    "paramiko": ("SSH", "ssh"),
    "psycopg2": ("PostgreSQL", "postgres"),
    "pymysql": ("MySQL", "mysql"),
    "slack_sdk": ("Slack", "slack"),
}


def library(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise missing_extra(*_EXTRAS[module.partition(".")[0]], error) from None


def extras_of(connection: Connection) -> dict[str, Any]:
    """Without the fields that a form left empty, and without the prefix that Airflow once gave their names."""
    extras = connection.to_dict()["extra"]
    if not isinstance(extras, dict):  # read as empty, it could mean no TLS, or the machine's own credentials
        raise InvalidConnection(connection.conn_id, "its extra is not a JSON object")
    return {re.sub(r"^extra__\w+?__", "", name): value for name, value in extras.items() if value not in ("", None)}


def is_on(value: object) -> bool:
    """A switch is a boolean in JSON, and text in a URI."""
    return str(value).strip().lower() in ("true", "t", "yes", "y", "on", "1")
