"""The Celery worker. Its pool is of threads that only wait: tasks are forks under one supervisor, as they are locally.

Celery's own tools take this module as their app: `celery --app tradewind.executors.celery_worker inspect ping`.
"""

import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from celery.worker.consumer import Consumer

from tradewind import settings
from tradewind.executors.celery import TASK, create_app, queue_name
from tradewind.executors.worker import Workers
from tradewind.model.tickets import Ticket

app = create_app(settings.current())
_workers = Workers(settings.current())


@app.task(name=TASK)  # type: ignore[untyped-decorator]
def run_ticket(launch: str, token: str, api: str) -> None:
    _workers.run(Ticket(launch, token, api))


class _PromptConsumer(Consumer):  # type: ignore[misc]
    """Celery's loop sleeps through what other threads ask of it, so a freed slot would stay empty for a second."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        super().__init__(*arguments, **options)

    def register_with_event_loop(self, hub: Any) -> None:
        super().register_with_event_loop(hub)
        hub.add_reader(self._ear.fileno(), self._ear.recv, 4096)

    def call_soon_ack(self, *arguments: Any, **options: Any) -> Any:
        promise = super().call_soon_ack(*arguments, **options)
        with suppress(BlockingIOError):
            self._bell.send(b".")
        return promise

    def cancel_active_requests(self) -> None:
        """At a cold shutdown. Celery cannot stop a thread, and would wait for it."""
        _workers.stop_tasks()


def serve(queues: Sequence[str], concurrency: int, **options: Any) -> int:
    """Returns the exit status. SIGTERM lets running tasks finish, and SIGQUIT or a second Ctrl-C stops them."""
    worker = app.Worker(
        queues=[queue_name(queue) for queue in queues],
        concurrency=concurrency,
        pool_cls="threads",
        consumer_cls=_PromptConsumer,
        redirect_stdouts=False,
        quiet=True,
        **options,
    )
    try:
        worker.start()
    finally:
        worker.pool.executor.shutdown(cancel_futures=True)
        _workers.close()
    return int(worker.exitcode or 0)
