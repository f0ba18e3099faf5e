"""Values that tasks pass to each other: storing and fetching them, and the backends that keep them elsewhere."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache, cached_property
from itertools import islice
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any, NamedTuple

from msgspec.structs import replace

from tradewind import settings
from tradewind.model import records, values
from tradewind.model.records import RETURN_KEY, UNMAPPED, Payload
from tradewind.model.requests import CHUNK_SIZE, INLINE_SIZE, PAGE_SIZE, FindRuns, GetChunk, GetXComs, PutChunk
from tradewind.sdk import site, timezone
from tradewind.sdk.arguments import InvalidValue, as_list, plain_utc
from tradewind.sdk.callables import determine_kwargs
from tradewind.sdk.context import get_current_context, running_context
from tradewind.sdk.exceptions import AirflowException

Ask = Callable[[Any], Any]

XCOM_RETURN_KEY = RETURN_KEY
MAX_XCOM_SIZE = values.MAX_SIZE


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = UNMAPPED

    @property
    def primary(self) -> tuple[str, str, str, int]:
        return self.dag_id, self.task_id, self.run_id, self.map_index

    @property
    def key(self) -> TaskInstanceKey:
        return self

    def with_try_number(self, try_number: int) -> TaskInstanceKey:
        return self._replace(try_number=try_number)


def decode(text: str) -> Any:
    """Only users' own processes get here, so the classes that their code has imported may be built."""
    return values.decode(text, classes=True)


def encode(value: Any, key: str, owner: TaskInstanceKey, dialect: int) -> str:
    if backend := custom_backend():
        value = list(value) if isinstance(value, LazyXComSequence) else value
        offered = {"key": key} | owner._asdict()
        del offered["try_number"]
        value = backend.serialize_value(value, **determine_kwargs(backend.serialize_value, [value], offered))
        # Backends written for Airflow 2 answer with JSON as bytes.
        value = {"bytes": value.hex()} if isinstance(value, bytes) else {"value": value}
    text = values.encode(value, dialect)
    if len(text) > MAX_XCOM_SIZE:
        raise AirflowException(
            f"XCom {key!r} takes {len(text) >> 20} MB, and the limit is {MAX_XCOM_SIZE >> 20} MB. "
            "Write the data to a file or an object store, and pass on its location."
        )
    return text


def upload(text: str) -> Payload:
    if len(text) <= INLINE_SIZE:
        return Payload(text)
    blob = os.urandom(16).hex()
    starts = range(0, len(text), CHUNK_SIZE)
    for number, start in enumerate(starts):
        site.ask(PutChunk(blob, number, text[start : start + CHUNK_SIZE]))
    return Payload(blob=blob, chunks=len(starts))


def download(payload: Payload, ask: Ask = site.ask) -> Any:
    blob = payload.blob
    value = decode("".join(ask(GetChunk(blob, n)) for n in range(payload.chunks)) if blob else payload.text)
    if (backend := custom_backend()) is None:
        return value
    # Values from before the backend was set up are not wrapped.
    if isinstance(value, dict) and value.keys() in ({"bytes"}, {"value"}):
        value = bytes.fromhex(value["bytes"]) if "bytes" in value else value["value"]
    return backend.deserialize_value(SimpleNamespace(value=value))


def find(request: GetXComs, ask: Ask = site.ask) -> Iterator[records.XCom]:
    """Every match, fetched a page at a time as it is needed."""
    while True:
        page = ask(request)
        yield from page
        if len(page) < PAGE_SIZE:
            return
        request = replace(request, offset=request.offset + PAGE_SIZE)


class LazyXComSequence(Sequence[Any]):
    """The values of several task instances. Each is fetched and decoded when it is read."""

    def __init__(self, payloads: Iterable[Payload], ask: Ask = site.ask) -> None:
        self._pending = iter(payloads)
        self._payloads: list[Payload] = []
        self._ask = ask

    def _reach(self, count: int | None) -> int:
        """Fetch until this many are known, or all of them. Returns how many are."""
        self._payloads += islice(self._pending, None if count is None else max(0, count - len(self._payloads)))
        return len(self._payloads)

    def __len__(self) -> int:
        return self._reach(None)

    def __bool__(self) -> bool:
        return self._reach(1) > 0

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        self._reach(index + 1 if index >= 0 else None)
        return download(self._payloads[index], self._ask)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class _Found(list["BaseXCom"]):
    """What `get_many` gives, with the methods that code calls on Airflow's query."""

    def all(self) -> list[BaseXCom]:
        return list(self)

    def first(self) -> BaseXCom | None:
        return self[0] if self else None

    def count(self) -> int:  # type: ignore[override]
        return len(self)


class BaseXCom:
    """One stored value. A subclass named by `[core] xcom_backend` decides what is stored in each value's place."""

    XCOM_RETURN_KEY = RETURN_KEY

    def __init__(self, record: records.XCom) -> None:
        self._payload = record.value
        self.dag_id, self.run_id, self.task_id = record.dag_id, record.run_id, record.task_id
        self.map_index, self.key, self.timestamp = record.map_index, record.key, record.timestamp
        self.logical_date = self.execution_date = timezone.coerce_datetime(record.logical_date)

    @cached_property
    def value(self) -> Any:
        return download(self._payload)

    @staticmethod
    def serialize_value(value: Any, **where: Any) -> Any:
        return value

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        return json.loads(result.value) if isinstance(result.value, bytes) else result.value

    @staticmethod
    def get_many(
        execution_date: datetime | None = None,
        key: str | None = None,
        task_ids: str | Iterable[str] | None = None,
        dag_ids: str | Iterable[str] | None = None,
        map_indexes: int | Iterable[int] | None = None,
        include_prior_dates: bool = False,
        limit: int | None = None,
        session: object = None,
        *,
        run_id: str | None = None,
    ) -> _Found:
        dates = None if execution_date is None else (plain_utc(execution_date),)
        runs = [(dag_id, run_id) for dag_id in as_list(dag_ids)]
        if dates or not runs:
            if not (dates or run_id):
                raise InvalidValue("XCom.get_many needs dag_ids, run_id or execution_date.")
            search = FindRuns(run_ids=as_filter(run_id), logical_dates=dates)
            found = (run for dag_id in as_filter(dag_ids) or [None] for run in site.ask(replace(search, dag_id=dag_id)))
            runs = [(run.dag_id, run.run_id) for run in found]
        wanted = GetXComs("", None, as_filter(task_ids), key, as_filter(map_indexes), include_prior_dates)
        matches = (record for dag, run in runs for record in find(replace(wanted, dag_id=dag, run_id=run)))
        return _Found(map(BaseXCom, islice(matches, limit)))

    @staticmethod
    def get_one(
        execution_date: datetime | None = None,
        key: str | None = None,
        task_id: str | None = None,
        dag_id: str | None = None,
        include_prior_dates: bool = False,
        session: object = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> Any:
        found = BaseXCom.get_many(
            execution_date, key, task_id, dag_id, map_index, include_prior_dates, 1, run_id=run_id
        )
        return found[0].value if found else None

    @staticmethod
    def get_value(*, ti_key: TaskInstanceKey, key: str | None = None, session: object = None) -> Any:
        ti = (context := running_context()) and context.get("ti")
        if ti and key in ti.held and ti.key.primary == ti_key.primary:  # not stored until the task has ended
            return download(ti.held[key])
        dag_id, task_id, run_id, map_index = ti_key.primary
        return BaseXCom.get_one(None, key, task_id, dag_id, run_id=run_id, map_index=map_index)

    @staticmethod
    def set(key: str, value: Any, task_id: str, dag_id: str, *, run_id: str | None = None, **where: Any) -> None:
        ti = get_current_context()["ti"]
        given = where | {"task_id": task_id, "dag_id": dag_id, "run_id": run_id, "session": None}
        if any(value is not None and value != getattr(ti, name) for name, value in given.items()):
            raise AirflowException(f"A task can store XComs only for itself, and {ti} asked for {dag_id}.{task_id}.")
        ti.xcom_push(key, value)


XCom = BaseXCom


def as_filter(value: Any) -> tuple[Any, ...] | None:
    """One value or several as a request's filter, where None matches everything."""
    if value is None:
        return None
    return (value,) if isinstance(value, str) or not isinstance(value, Iterable) else tuple(value)


def custom_backend() -> type[BaseXCom] | None:
    path = settings.current().xcom_backend
    return _backend_at(path) if path else None


def resolve_xcom_backend() -> type[BaseXCom]:
    return custom_backend() or BaseXCom


@cache
def _backend_at(path: str) -> type[BaseXCom]:
    backend = resolve_name(path)
    if not (isinstance(backend, type) and issubclass(backend, BaseXCom)):
        raise InvalidValue(f"[core] xcom_backend names {path}, which is not a subclass of BaseXCom.")
    return backend
