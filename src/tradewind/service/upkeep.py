"""What a scheduler and a web server do in the background. A site that asks for none of it starts no thread."""

import logging
import os
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from tradewind.service import audit, retention
from tradewind.service.alerts import causes, outbox
from tradewind.service.periodic import repeating
from tradewind.service.snapshot import living_leader
from tradewind.store.database import Store

log = logging.getLogger(__name__)

_HOUR = 3600


@contextmanager
def of_scheduler(store: Store) -> Iterator[None]:
    settings = store.settings
    with ExitStack() as stack:

        def while_leading(what: str, seconds: float, duty: Callable[[Store], None]) -> None:
            stack.enter_context(repeating(what, seconds, partial(duty, store), when=partial(_leads, store)))

        if settings.alert_routes:
            stack.enter_context(_sending(store))
            while_leading("look for trouble", _pace(store), causes.look_at_dags)
        if settings.heartbeat_url:
            while_leading("ping the heartbeat URL", max(settings.alert_limits["heartbeat_seconds"], 1), _ping)
        if any(settings.retention_days.values()):
            while_leading("delete old history", _HOUR, _retain)
        yield


@contextmanager
def of_server(store: Store) -> Iterator[None]:
    with ExitStack() as stack:
        if store.settings.alert_routes:
            stack.enter_context(_sending(store))
            stack.enter_context(repeating("watch the scheduler", _pace(store), causes.SchedulerWatch(store).look))
        yield


@contextmanager
def _sending(store: Store) -> Iterator[None]:
    for route in store.settings.alert_routes:
        outbox.client(route)  # so that a bad URL is reported now, and not in the hour of need
    with repeating("send alerts", _pace(store), partial(outbox.deliver, store)):
        yield


def _pace(store: Store) -> float:
    """Often enough for troubles that begin together to share a message."""
    return min(max(store.settings.alert_limits["group_seconds"] / 3, 0.2), 10)


def _leads(store: Store) -> bool:
    """By what it has committed, so a scheduler that is stuck or cut off does not count."""
    with store.read() as db:
        leader = living_leader(db)
    return leader is not None and (leader.host, leader.pid) == (socket.gethostname(), os.getpid())


def _ping(store: Store) -> None:
    import requests

    try:
        requests.get(store.settings.heartbeat_url, timeout=10).raise_for_status()
    except requests.RequestException as error:  # whose text has the URL, a secret
        cause = type(error).__name__ if error.response is None else f"status {error.response.status_code}"
        log.warning("Cannot ping [alerts] heartbeat_url: %s.", cause)


def _retain(store: Store) -> None:
    gone = Counter[str]()
    for key, clean in {"history_days": retention.clean, "log_days": retention.clean_logs}.items():
        if days := store.settings.retention_days[key]:
            gone = sum(clean(store, datetime.now(UTC) - timedelta(days=days)), gone)
    if gone:
        with store.write() as db:
            audit.record(db, "scheduler", "retention", deleted=gone)
        log.info("Deleted what [retention] no longer keeps: %s.", ", ".join(f"{noun}s {n}" for noun, n in gone.items()))
