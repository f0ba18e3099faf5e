"""Credentials from a Connection, and the life of a job."""

import json
import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from tradewind.integrations.clients import extras_of, is_on, library
from tradewind.sdk.arguments import as_list
from tradewind.sdk.callables import in_thread
from tradewind.sdk.connection import Connection, InvalidConnection
from tradewind.sdk.exceptions import AirflowException, AirflowNotFoundException
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.triggers import PollingTrigger, pauses

CLIENT_LIBRARIES = ("google.cloud.bigquery",)
DEFAULT_CONNECTION = "google_cloud_default"
OLD_DEFAULT_CONNECTION = "bigquery_default"
POLL_INTERVAL = 4.0
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_REQUEST_TIMEOUT = 120  # the library would wait for ever on a dead connection
_UNSUPPORTED_EXTRAS = {"credential_config_file", "key_secret_name", "idp_issuer_url"}


class BigQueryHook(BaseHook):
    """Runs one job at a time. Without a key, it has the machine's application default credentials."""

    def __init__(
        self,
        gcp_conn_id: str = DEFAULT_CONNECTION,
        project_id: str | None = None,
        location: str | None = None,
        impersonation_chain: str | Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        self.gcp_conn_id, self.impersonation_chain = gcp_conn_id, impersonation_chain
        self.project_id, self.location = project_id, location
        self.job: Any = None

    def _connection(self) -> Connection:
        """Airflow makes the default ones by itself, so a site that relies on them may never have defined them."""
        defaults = (DEFAULT_CONNECTION, OLD_DEFAULT_CONNECTION)
        if self.gcp_conn_id not in defaults:
            return self.get_connection(self.gcp_conn_id)
        for conn_id in dict.fromkeys((self.gcp_conn_id, *defaults)):
            with suppress(AirflowNotFoundException):
                return self.get_connection(conn_id)
        return Connection(self.gcp_conn_id)

    @cached_property
    def client(self) -> Any:
        bigquery = library("google.cloud.bigquery")
        connection = self._connection()
        extras = extras_of(connection)
        scopes = _split(extras.get("scope", _SCOPE))
        credentials, own_project = _credentials(connection.conn_id, extras, scopes)
        if chain := as_list(self.impersonation_chain) or _split(extras.get("impersonation_chain", "")):
            impersonated = library("google.auth.impersonated_credentials").Credentials
            credentials = impersonated(credentials, chain[-1], scopes, delegates=chain[:-1])
        if quota_project := extras.get("quota_project_id"):
            credentials = credentials.with_quota_project(quota_project)
        if not (project := self.project_id or extras.get("project") or own_project):
            raise InvalidConnection(connection.conn_id, 'it names no project. Add "project" to its extra')
        return bigquery.Client(project, credentials, location=self.location or extras.get("location"))

    def get_conn(self) -> Any:
        return self.client

    def start(self, configuration: Mapping[str, Any], job_id: str = "", reattach: Collection[str] | None = None) -> Any:
        """If the id is taken, that job is adopted: in any state, or else only in those that `reattach` names.

        So a request whose answer was lost, and which the library sends again, starts no second job.
        """
        client = self.client
        reference = {"projectId": client.project, "jobId": job_id or f"airflow_{uuid4().hex}"}
        reference |= {"location": client.location} if client.location else {}
        if not configuration.keys() & {"query", "load", "copy", "extract"}:
            raise AirflowException("A BigQuery job's configuration needs one of the keys query, load, copy or extract.")
        # Known before it is sent, so that a task which is stopped during the request can cancel it.
        self.job = client.job_from_resource({"jobReference": reference, "configuration": dict(configuration)})
        try:
            self.job._begin(
                timeout=_REQUEST_TIMEOUT
            )  # the public ways cannot take both an id and a whole configuration
        except library("google.api_core.exceptions").Conflict:
            self.attach(self.job.job_id)
            if reattach is not None and self.job.state not in reattach:
                raise AirflowException(
                    f"BigQuery job {job_id} exists already, in the state {self.job.state}. "
                    "Add that state to reattach_states, or set force_rerun=True."
                ) from None
        self.log.info("BigQuery job %s is %s.", self.job.job_id, self.job.state)
        return self.job

    def attach(self, job_id: str) -> None:
        self.job = self.client.get_job(job_id, timeout=_REQUEST_TIMEOUT)

    def finished(self) -> bool:
        if self.job.state != "DONE":
            self.job.reload(timeout=_REQUEST_TIMEOUT)
        return bool(self.job.state == "DONE")

    def wait(self, timeout: float | None = None, poll_interval: float = POLL_INTERVAL) -> None:
        started, waits = time.monotonic(), pauses(poll_interval)
        while not self.finished():
            if timeout is not None and time.monotonic() - started > timeout:
                raise TimeoutError(f"BigQuery job {self.job.job_id} has not ended within {timeout:g} s.")
            time.sleep(next(waits))
        if error := self.job.error_result:  # a job that failed is DONE too
            details = dict.fromkeys(each.get("message", "") for each in [error, *(self.job.errors or ())])
            raise AirflowException(
                f"BigQuery job {self.job.job_id} failed ({error.get('reason')}): {' '.join(details)}"
            )

    def cancel(self) -> None:
        if self.job is not None and self.job.state != "DONE":
            self.log.info("Cancelling BigQuery job %s.", self.job.job_id)
            self.job.cancel(timeout=_REQUEST_TIMEOUT)


def _split(text: str | Sequence[str]) -> list[str]:
    return text.replace(",", " ").split() if isinstance(text, str) else list(text)


def _credentials(conn_id: str | None, extras: dict[str, Any], scopes: list[str]) -> tuple[Any, str | None]:
    """And the project that they belong to."""
    if unsupported := sorted(extras.keys() & _UNSUPPORTED_EXTRAS):
        raise InvalidConnection(conn_id, f"its {unsupported[0]} needs the provider: tradewind providers install google")
    if is_on(extras.get("is_anonymous")):
        return library("google.auth.credentials").AnonymousCredentials(), None
    path, key = extras.get("key_path"), extras.get("keyfile_dict", "")
    if path and key:
        raise InvalidConnection(conn_id, "it has both key_path and keyfile_dict. Keep one")
    if not (path or key):
        credentials, project = library("google.auth").default(scopes=scopes)
        return credentials, project
    try:
        key = Path(path).read_text(encoding="utf-8-sig") if path else key
        key = json.loads(key) if isinstance(key, str) else key
        key["private_key"] = key["private_key"].replace("\\n", "\n")  # as forms and shells leave it
    except (ValueError, KeyError, TypeError):
        fault = f"its {'key_path' if path else 'keyfile_dict'} is not a service account's key in JSON"
        raise InvalidConnection(conn_id, fault) from None
    account = library("google.oauth2.service_account").Credentials.from_service_account_info(key, scopes=scopes)
    return account, account.project_id


class JobTrigger(PollingTrigger):
    """Fires when a job has ended, well or badly."""

    arguments = ("access", "job_id", "poke_interval", "cancel_on_kill")

    def __init__(self, access: dict[str, Any], job_id: str, poke_interval: float, cancel_on_kill: bool) -> None:
        super().__init__()
        self.access, self.job_id, self.poke_interval, self.cancel_on_kill = (
            access,
            job_id,
            poke_interval,
            cancel_on_kill,
        )
        self._hook = BigQueryHook(**access)

    def check(self) -> dict[str, Any] | None:
        self._hook.attach(self.job_id)
        return {"access": self.access, "job_id": self.job_id} if self._hook.job.state == "DONE" else None

    async def on_kill(self) -> None:
        if self.cancel_on_kill:
            await in_thread(self._cancel)

    def _cancel(self) -> None:
        self._hook.attach(self.job_id)
        self._hook.cancel()
