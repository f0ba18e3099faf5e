"""Tickets as Celery messages. Every name in the broker is Tradewind's own, so Airflow can use the same one."""

import ssl
from secrets import token_hex
from typing import Any

from celery import Celery
from kombu.entity import PERSISTENT_DELIVERY_MODE
from msgspec import structs

from tradewind.executors.remote import Delivery, RemoteExecutor
from tradewind.model.errors import UserError, missing_extra
from tradewind.settings import Settings
from tradewind.settings.conf import bare

TASK = "tradewind.run_ticket"

_TIMEOUT = 4


def queue_name(queue: str) -> str:
    return f"tradewind.{queue}"


def create_app(settings: Settings) -> Celery:
    """It has no result backend, as results cross the worker API."""
    url = bare(settings.get("celery", "broker_url"))
    redis = url.startswith(("redis", "sentinel"))
    options: dict[str, Any] = {"confirm_publish": True, "read_timeout": _TIMEOUT, "write_timeout": _TIMEOUT}
    if redis:
        options = {"socket_connect_timeout": _TIMEOUT, "socket_timeout": 30}
    options |= settings.getsection("celery_broker_transport_options") or {}
    if redis:  # the scheduler sends a lost ticket again, so Redis need not keep a copy under keys that Airflow uses too
        options["ack_emulation"] = False
    if isinstance(options.get("sentinel_kwargs"), str):
        options["sentinel_kwargs"] = settings.getjson("celery_broker_transport_options", "sentinel_kwargs")
    app = Celery("tradewind", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=url,
        broker_transport_options=options,
        broker_use_ssl=_tls(settings, redis=redis),
        broker_connection_timeout=_TIMEOUT,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        control_exchange="tradewind",
        control_queue_exclusive=not redis,
        event_exchange="tradewind.events",
        event_queue_exclusive=not redis,
        task_default_queue=queue_name(settings.get("operators", "default_queue")),
        task_ignore_result=True,
        task_acks_late=settings.getboolean("celery", "task_acks_late"),
        worker_prefetch_multiplier=settings.getint("celery", "worker_prefetch_multiplier"),
        worker_enable_remote_control=settings.getboolean("celery", "worker_enable_remote_control"),
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    try:
        if "://" not in url:
            raise KeyError("It names no kind of broker")
        if redis:
            import redis as _client  # noqa: F401
        with app.connection_for_write() as connection:
            connection.get_transport_cls()
    except ImportError as error:
        raise missing_extra("This broker", "celery,redis", error) from None
    except (KeyError, ValueError) as error:
        advice = "One looks like redis://host:6379/0 or amqp://user:password@host:5672/"
        raise UserError(f"[celery] broker_url is not a broker's URL: {error.args[0]}. {advice}") from None
    return app


def _tls(settings: Settings, *, redis: bool) -> dict[str, Any] | None:
    if not settings.getboolean("celery", "ssl_active"):
        return None
    files = {"keyfile": "ssl_key", "certfile": "ssl_cert", "ca_certs": "ssl_cacert"}
    given = {name: str(settings.getpath("celery", key)) for name, key in files.items() if settings.get("celery", key)}
    return {"ssl_" * redis + name: value for name, value in {**given, "cert_reqs": ssl.CERT_REQUIRED}.items()}


class CeleryExecutor(RemoteExecutor):
    eager = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._app = create_app(settings)
        self._producer: Any = None
        self._declared: set[str] = set()  # the queues, on this connection

    def deliver(self, delivery: Delivery) -> None:
        task, kept = delivery.task, self._producer is not None
        try:
            if not kept:
                connection = self._app.connection_for_write()
                self._producer = self._app.amqp.Producer(connection.ensure_connection(max_retries=0))
            # Celery's message protocol 2. `send_task` would take twice as long to write the same.
            queue = queue_name(delivery.spec.queue)
            shown = f"({delivery.run.dag_id}, {delivery.run.run_id}, {task.task_id})"  # and not the token
            self._producer.publish(
                (structs.astuple(delivery.ticket), {}, {}),
                routing_key=queue,
                headers={"lang": "py", "task": TASK, "id": token_hex(16), "argsrepr": shown, "ignore_result": True},
                delivery_mode=PERSISTENT_DELIVERY_MODE,
                declare=[] if queue in self._declared else [self._app.amqp.queues[queue]],
            )
            self._declared.add(queue)
        except Exception:
            self.close()
            if not kept:
                raise
            self.deliver(delivery)  # the broker may have restarted since the last one

    def close(self) -> None:
        self._declared.clear()
        if self._producer:
            producer, self._producer = self._producer, None
            producer.connection.collect()
