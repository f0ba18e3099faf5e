"""Running statements, waiting for rows, branching on a value and copying rows."""

from ast import literal_eval
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count
from numbers import Number
from typing import Any, ClassVar, NoReturn

from tradewind.integrations.sql.hook import DbApiHook, Sql, fetch_all_handler, return_single_query_results
from tradewind.integrations.waiting import RemoteSensor, note_not_deferred
from tradewind.operators.branch import ConditionBranchOperator
from tradewind.sdk.arguments import InvalidValue, as_list, whole_number
from tradewind.sdk.callables import determine_kwargs
from tradewind.sdk.exceptions import AirflowException, AirflowFailException
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.operator import BaseOperator

# Which of them a task needs is known only from its connection.
CLIENT_LIBRARIES = ("sqlite3", "psycopg2.extras", "pymysql")
_TRUTH = dict.fromkeys(("1", "true", "t", "yes", "y", "on"), True)
_TRUTH |= dict.fromkeys(("0", "false", "f", "no", "n", "off"), False)


def database_hook(conn_id: str | None, hook_params: Mapping[str, Any] | None = None) -> Any:
    """The hook for the connection's type, which may be a provider's."""
    if not conn_id:
        raise InvalidValue("The task names no database. Give it conn_id.")
    hook = BaseHook.get_hook(conn_id, dict(hook_params or {}))
    if not hasattr(hook, "get_records"):
        raise InvalidValue(f"Connection {conn_id!r} is for {type(hook).__name__}, not a database. Check its type.")
    return hook


def cells(row: Any) -> list[Any]:
    """The values of a row, whichever kind of cursor it came from."""
    return list(row.values() if isinstance(row, Mapping) else row)


class BaseSQLOperator(BaseOperator):
    template_fields: Sequence[str] = ("conn_id", "database", "hook_params")
    template_ext: Sequence[str] = (".sql", ".hql")
    template_fields_renderers: ClassVar[dict[str, str]] = {"sql": "sql"}
    conn_id_field = "conn_id"
    hook_class: type[DbApiHook] | None = None  # None leaves it to the connection's type

    def __init__(
        self,
        *,
        conn_id: str | None = None,
        database: str | None = None,
        hook_params: dict[str, Any] | None = None,
        retry_on_failure: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.conn_id = conn_id
        self.database = database
        self.hook_params = hook_params or {}
        self.retry_on_failure = retry_on_failure

    @cached_property
    def _hook(self) -> Any:
        conn_id, kind = getattr(self, self.conn_id_field), self.hook_class
        hook = kind(conn_id, **self.hook_params) if kind else database_hook(conn_id, self.hook_params)
        if self.database:  # providers' hooks disagree on the name
            setattr(hook, "database" if hasattr(hook, "database") else "schema", self.database)
        return hook

    def get_db_hook(self) -> Any:
        return self._hook

    def _raise_exception(self, message: str) -> NoReturn:
        raise (AirflowException if self.retry_on_failure else AirflowFailException)(message)

    def _first_row(self, sql: str, parameters: Any = None) -> list[Any]:
        if not (row := self.get_db_hook().get_first(sql, parameters)):
            self._raise_exception(f"The query returned no rows: {sql}")
        return cells(row)


class SQLExecuteQueryOperator(BaseSQLOperator):
    template_fields: Sequence[str] = ("sql", "parameters", *BaseSQLOperator.template_fields)
    template_ext: Sequence[str] = (".sql", ".json")
    ui_color = "#cdaaed"

    def __init__(
        self,
        *,
        sql: Sql,
        autocommit: bool = False,
        parameters: Any = None,
        handler: Callable[[Any], Any] | None = fetch_all_handler,
        output_processor: Callable[[list[Any], list[Any]], list[Any]] | None = None,
        split_statements: bool | None = None,
        return_last: bool = True,
        show_return_value_in_logs: bool = False,
        requires_result_fetch: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql = sql
        self.autocommit = autocommit
        self.parameters = parameters
        self.handler = handler
        self.output_processor = output_processor
        self.split_statements = split_statements
        self.return_last = return_last
        self.show_return_value_in_logs = show_return_value_in_logs
        self.requires_result_fetch = requires_result_fetch

    def execute(self, context: Any) -> Any:
        hook = self.get_db_hook()
        handler = self.handler if self.do_xcom_push or self.requires_result_fetch else None
        output = hook.run(
            sql=self.sql,
            autocommit=self.autocommit,
            parameters=literal_eval(self.parameters) if isinstance(self.parameters, str) else self.parameters,
            handler=handler,
            return_last=self.return_last,
            **({} if self.split_statements is None else {"split_statements": self.split_statements}),
        )
        if not (handler and self.do_xcom_push):
            return None
        if return_single_query_results(self.sql, self.return_last, self.split_statements):
            return self._process_output([output], hook.descriptions)[-1]
        return self._process_output(output, hook.descriptions)

    def _process_output(self, results: list[Any], descriptions: list[Any]) -> list[Any]:
        if self.show_return_value_in_logs:
            self.log.info("The result: %s", results)
        return self.output_processor(results, descriptions) if self.output_processor else results


class BranchSQLOperator(BaseSQLOperator, ConditionBranchOperator):
    """Branches on the first value of the first row."""

    template_fields: Sequence[str] = ("sql", *BaseSQLOperator.template_fields)
    ui_color = "#a22034"
    ui_fgcolor = "#f7f7f7"

    def __init__(self, *, sql: str, parameters: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sql = sql
        self.parameters = parameters

    def holds(self, context: Any) -> bool:
        value = self._first_row(self.sql, self.parameters)[0]
        if isinstance(value, Number):
            return bool(value)
        if (truth := _TRUTH.get(str(value).lower())) is None:
            self._raise_exception(f"The query gave {value!r}. It must give a boolean, a number, or {'/'.join(_TRUTH)}.")
        return truth


class SqlSensor(RemoteSensor):
    """Waits until the first value of the first row is true, or `success` says so of it."""

    template_fields: Sequence[str] = ("sql", "hook_params", "parameters", "conn_id")
    template_ext: Sequence[str] = (".sql", ".hql")
    ui_color = "#7c7287"

    def __init__(
        self,
        *,
        conn_id: str,
        sql: str,
        parameters: Any = None,
        success: Callable[[Any], Any] | None = None,
        failure: Callable[[Any], Any] | None = None,
        selector: Callable[[Any], Any] | None = None,
        fail_on_empty: bool = False,
        hook_params: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        for name, given in {"success": success, "failure": failure, "selector": selector}.items():
            if given is not None and not callable(given):
                raise InvalidValue(f"Sensor {self.task_id!r} has {name}={given!r}. Give a function.")
        self.conn_id, self.hook_params = conn_id, hook_params
        self.sql, self.parameters = sql, parameters
        self.success, self.failure, self.selector = success, failure, selector
        self.fail_on_empty = fail_on_empty

    def poke(self, context: Any) -> bool:
        row = database_hook(self.conn_id, self.hook_params).get_first(self.sql, self.parameters)
        if not row:
            if self.fail_on_empty:
                raise AirflowException("The query returned no rows, and fail_on_empty is set.")
            return False
        value = self.selector(row) if self.selector else cells(row)[0]
        if self.failure and self.failure(value):
            raise AirflowException(f"The query gave {value!r}, which meets the sensor's failure condition.")
        return bool(self.success(value) if self.success else value)


class GenericTransfer(BaseOperator):
    """Inserts the rows of a query on one database into a table of another."""

    template_fields: Sequence[str] = (
        *("source_conn_id", "destination_conn_id", "sql", "destination_table", "preoperator", "insert_args"),
        *("page_size", "paginated_sql_statement_clause"),
    )
    template_ext: Sequence[str] = (".sql", ".hql")
    ui_color = "#b0f07c"

    def __init__(
        self,
        *,
        sql: Sql,
        destination_table: str,
        source_conn_id: str,
        destination_conn_id: str,
        source_hook_params: dict[str, Any] | None = None,
        destination_hook_params: dict[str, Any] | None = None,
        rows_processor: Callable[..., Any] | None = None,
        preoperator: Sql | None = None,
        insert_args: dict[str, Any] | None = None,
        page_size: int | None = None,
        paginated_sql_statement_clause: str | None = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sql, self.destination_table = sql, destination_table
        self.source_conn_id, self.source_hook_params = source_conn_id, source_hook_params
        self.destination_conn_id, self.destination_hook_params = destination_conn_id, destination_hook_params
        self.rows_processor = rows_processor
        self.preoperator = preoperator
        self.insert_args = insert_args or {}
        self.page_size = page_size
        self.paginated_sql_statement_clause = paginated_sql_statement_clause or "{} LIMIT {} OFFSET {}"
        self.deferrable = deferrable

    def execute(self, context: Any) -> None:
        note_not_deferred(self, self.deferrable)
        destination = database_hook(self.destination_conn_id, self.destination_hook_params)
        source = database_hook(self.source_conn_id, self.source_hook_params)
        pages = self._pages(source)
        first = next(pages, [])  # before the preoperator, which often empties the destination
        if self.preoperator:
            destination.run(self.preoperator)
        for rows in chain([first], pages):
            if process := self.rows_processor:
                rows = process(rows, **determine_kwargs(process, [rows], context))
            destination.insert_rows(table=self.destination_table, rows=rows, **self.insert_args)

    def _pages(self, source: Any) -> Iterator[list[Any]]:
        for sql in as_list(self.sql):
            if not self.page_size:
                yield source.get_records(sql)
                continue
            size = whole_number("page_size", self.page_size, minimum=1)
            for offset in count(0, size):
                query = self.paginated_sql_statement_clause.format(sql.rstrip().rstrip(";"), size, offset)
                yield (rows := source.get_records(query))
                if len(rows) < size:
                    break
