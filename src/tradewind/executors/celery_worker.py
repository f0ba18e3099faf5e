"""The Celery worker. Its pool is of threads that only wait: tasks are forks under one supervisor, as they are locally.

Celery's own tools take this module as their app: `celery --app tradewind.executors.celery_worker inspect ping`.
"""

import gc
from collections.abc import Sequence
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


class _Consumer(Consumer):  # type: ignore[misc]
    def cancel_active_requests(self) -> None:
        """At a cold shutdown. Celery cannot stop a thread, and would wait for it."""
        _workers.stop_tasks()


def serve(queues: Sequence[str], concurrency: int, **options: Any) -> int:
    """Returns the exit status. SIGTERM lets running tasks finish, and SIGQUIT or a second Ctrl-C stops them."""
    worker = app.Worker(
        queues=[queue_name(queue) for queue in queues],
        concurrency=concurrency,
        pool_cls="threads",
        consumer_cls=_Consumer,
        redirect_stdouts=False,
        quiet=True,
        **options,
    )
    gc.freeze()
    try:
        worker.start()
    finally:
        worker.pool.executor.shutdown(cancel_futures=True)
        _workers.close()
    return int(worker.exitcode or 0)
