"""Tickets as Dask futures. A queue is a resource, which a worker offers with `--resources NAME=COUNT`."""

import secrets
from collections.abc import Collection
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, Security
from msgspec import structs

from tradewind.executors.dask_worker import run_ticket
from tradewind.executors.remote import Delivery, RemoteExecutor
from tradewind.model.errors import UserError
from tradewind.model.jobs import Result
from tradewind.settings import Settings
from tradewind.settings.conf import bare

_TIMEOUT = 4


class DaskExecutor(RemoteExecutor):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._address = bare(settings.get("dask", "cluster_address"))
        self._security = _security(settings)
        self._client: Any = None
        self._futures: dict[str, Any] = {}
        if self._address.startswith("tls://") and not self._security:
            raise UserError("[dask] cluster_address asks for TLS. Set [dask] tls_ca, tls_cert and tls_key.")

    def deliver(self, delivery: Delivery) -> None:
        launch, queue, client = delivery.ticket.launch, delivery.spec.queue, self._connected()
        resources = None if queue == self.settings.get("operators", "default_queue") else {queue: 1}
        if launch in self._futures and self._futures[launch].status == "pending":
            if resources and not any(queue in each["resources"] for each in self._workers()):
                self.news.waiting(launch, f"No Dask worker offers it. Start one with --resources {queue}=1.")
            return
        # Dask takes two calls with one key for the same, and would not make the second.
        key = f"tradewind-{launch}-{secrets.token_hex(4)}"
        future = client.submit(run_ticket, *structs.astuple(delivery.ticket), key=key, resources=resources, retries=0)
        future.add_done_callback(partial(self._done, launch))
        self._futures[launch] = future

    def forget(self, launch: str, result: Result) -> None:
        self._futures.pop(launch, None)

    def close(self) -> None:
        """Dask cannot stop a call that has begun, so running tasks carry on."""
        self._futures.clear()
        if self._client:
            client, self._client = self._client, None
            client.close(timeout=_TIMEOUT)

    def _connected(self) -> Any:
        if self._client and self._client.status != "running":
            self.close()
        if self._client is None:
            self._client = Client(self._address, security=self._security, timeout=_TIMEOUT, set_as_default=False)
        return self._client

    def _workers(self) -> Collection[dict[str, Any]]:
        workers: dict[str, dict[str, Any]] = self._client.scheduler_info(n_workers=-1)["workers"]
        return workers.values()

    def _done(self, launch: str, future: Any) -> None:
        """The death of a worker says nothing about the task: if it was claimed, its lease decides."""
        if future.status == "error" and not isinstance(error := future.exception(), KilledWorker):
            advice = "Every Dask worker, and Dask's scheduler, needs Tradewind installed."
            self.news.failed(launch, f"Dask could not run it: {error!r}. {advice}")


def _security(settings: Settings) -> Any:
    names = {"tls_ca_file": "tls_ca", "tls_client_cert": "tls_cert", "tls_client_key": "tls_key"}
    files = {name: settings.getpath("dask", key) for name, key in names.items() if settings.get("dask", key)}
    for name, path in files.items():
        if not path.is_file():
            raise UserError(f"[dask] {names[name]} names {path}, which is not a file.")
    if files and not {"tls_ca_file", "tls_client_cert"} <= files.keys():
        raise UserError("TLS to Dask takes both [dask] tls_ca and tls_cert. Set both, or none of the three.")
    return Security(require_encryption=True, **{name: str(path) for name, path in files.items()}) if files else None
