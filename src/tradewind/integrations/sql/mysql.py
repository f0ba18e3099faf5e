"""MySQL and MariaDB, through PyMySQL."""

import json
from collections.abc import Mapping
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from tradewind.integrations.clients import extras_of, is_on, library
from tradewind.integrations.sql.hook import DbApiHook, plain_cell, table_name
from tradewind.integrations.sql.operators import SQLExecuteQueryOperator
from tradewind.sdk.arguments import InvalidValue, not_supported

_CURSORS = {"sscursor": "SSCursor", "dictcursor": "DictCursor", "ssdictcursor": "SSDictCursor"}


class MySqlHook(DbApiHook):
    """The connection's extra holds `charset`, `cursor`, `ssl`, `ssl_mode` and `unix_socket`."""

    conn_name_attr = "mysql_conn_id"
    default_conn_name = "mysql_default"
    conn_type = "mysql"
    hook_name = "MySQL"
    supports_autocommit = True
    cancels = True
    quote = "`"

    def __init__(self, *args: Any, local_infile: bool = False, init_command: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.local_infile = local_infile
        self.init_command = init_command

    def _options(self) -> dict[str, Any]:
        extra = extras_of(self.connection)
        if is_on(extra.get("iam")):
            not_supported(f"iam (connection {self.get_conn_id()!r})", "Run: tradewind providers install mysql")
        options = {name: extra[name] for name in ("charset", "unix_socket") if extra.get(name)}
        return options | self._tls(extra) | {"local_infile": self.local_infile, "init_command": self.init_command}

    def _tls(self, extra: Mapping[str, Any]) -> dict[str, Any]:
        files = json.loads(extra["ssl"]) if isinstance(extra.get("ssl"), str) else extra.get("ssl") or {}
        match str(extra.get("ssl_mode") or "PREFERRED").upper():
            case "DISABLED":
                return {"ssl_disabled": True}
            case "PREFERRED":
                return {"ssl": files or None}
            case "REQUIRED":
                return {"ssl": {"check_hostname": False, **files}}
            case "VERIFY_CA" | "VERIFY_IDENTITY" as mode if files.get("ca") or files.get("capath"):
                return {"ssl": {**files, "verify_mode": True, "check_hostname": mode == "VERIFY_IDENTITY"}}
        raise InvalidValue(
            f"Connection {self.get_conn_id()!r} has ssl_mode={extra['ssl_mode']!r}. Use DISABLED, PREFERRED or "
            'REQUIRED; or VERIFY_CA or VERIFY_IDENTITY, along with "ssl": {"ca": "/path/to/ca.pem"}.'
        )

    def get_conn(self) -> Any:
        driver, to, options = library("pymysql"), self.connection, self._options()
        if cursor := extras_of(to).get("cursor"):
            if cursor.lower() not in _CURSORS:
                raise InvalidValue(f"Connection {to.conn_id!r} has cursor={cursor!r}. Use {' or '.join(_CURSORS)}.")
            options["cursorclass"] = getattr(driver.cursors, _CURSORS[cursor.lower()])
        return driver.connect(
            host=to.host or "localhost",
            port=to.port or 3306,
            user=to.login,
            password=(to.password or "").encode(),  # as text, the driver would send it in Latin-1
            database=self.database or to.schema or None,
            client_flag=driver.constants.CLIENT.MULTI_STATEMENTS,
            **options,
        )

    @property
    def sqlalchemy_url(self) -> Any:
        extra = extras_of(self.connection)
        query = {name: extra[name] for name in ("charset", "unix_socket") if extra.get(name)}
        return self._server_url("mysql+pymysql", query)

    def get_sqlalchemy_engine(self, engine_kwargs: Mapping[str, Any] | None = None) -> Any:
        library("pymysql")
        given = dict(engine_kwargs or {})
        return super().get_sqlalchemy_engine(given | {"connect_args": self._options() | given.get("connect_args", {})})

    def _cancel(self, conn: Any) -> None:
        with closing(self.get_conn()) as other:
            other.query(f"KILL QUERY {conn.thread_id():d}")

    def set_autocommit(self, conn: Any, autocommit: bool) -> None:
        conn.autocommit(autocommit)

    def get_autocommit(self, conn: Any) -> bool:
        return bool(conn.get_autocommit())

    def bulk_load(self, table: str, tmp_file: str) -> None:
        if not self.local_infile:
            raise InvalidValue(
                "bulk_load lets the server read local files. Allow it with MySqlHook(local_infile=True)."
            )
        self.run(f"LOAD DATA LOCAL INFILE %s INTO TABLE {table_name(table)}", parameters=[str(tmp_file)])

    def bulk_dump(self, table: str, tmp_file: str) -> None:
        """The file is written on the server's machine."""
        self.run(f"SELECT * INTO OUTFILE %s FROM {table_name(table)}", parameters=[str(tmp_file)])

    @staticmethod
    def _serialize_cell(cell: Any, conn: Any = None) -> Any:
        if isinstance(cell := plain_cell(cell), datetime):  # the driver knows no subclass, such as pendulum's
            return cell.strftime("%Y-%m-%d %H:%M:%S.%f")
        return cell if isinstance(cell, timedelta) else DbApiHook._serialize_cell(cell)


class MySqlOperator(SQLExecuteQueryOperator):
    hook_class = MySqlHook
    ui_color = "#ededed"

    def __init__(self, *, mysql_conn_id: str | None = None, conn_id: str | None = None, **kwargs: Any) -> None:
        super().__init__(conn_id=mysql_conn_id or conn_id or MySqlHook.default_conn_name, **kwargs)
        self.mysql_conn_id = self.conn_id
