"""The few calls that a handover makes to a live Airflow 2 or 3."""

from collections.abc import Collection
from datetime import datetime
from typing import Any
from urllib.parse import quote

import httpx2

from tradewind.model import values
from tradewind.model.errors import UserError
from tradewind.model.records import Run
from tradewind.service.moving.history import RETURNED

_PAGE = 100
_LOGIN_ADVICE = (
    "Check --username and --password, or --token. The user must be able to edit DAGs, runs and task instances, "
    "and Airflow 2 needs basic_auth in [api] auth_backends."
)


class AirflowApi:
    def __init__(self, url: str, username: str | None, password: str | None, token: str | None) -> None:
        if "@" in url:
            raise UserError("--url has a login in it. Give that with --username and --password.")
        if not url.startswith(("http://", "https://")):
            raise UserError(f"--url is {url!r}. Begin it with http:// or https://.")
        self._url = url.rstrip("/").removesuffix("/api/v1").removesuffix("/api/v2")
        self._login = {"username": username, "password": password or ""} if username and not token else None
        bearer = {"Authorization": f"Bearer {''.join(token.split())}"} if token else {}  # it may be pasted with breaks
        self._client = httpx2.Client(timeout=120, headers=bearer)
        self.major = 2 if self._send("GET", "/api/v2/version").status_code == 404 else 3
        self._log_in()

    def close(self) -> None:
        self._client.close()

    def paused(self) -> dict[str, bool]:
        """Of the DAGs whose files it has."""
        found: dict[str, bool] = {}
        while True:
            page = self._call("GET", "dags", params={"limit": _PAGE, "offset": len(found), "order_by": "dag_id"})
            found |= {dag["dag_id"]: dag["is_paused"] for dag in page["dags"]}
            if not page["dags"] or len(found) >= page["total_entries"]:
                return found

    def set_paused(self, dag_id: str, paused: bool) -> None:
        self._call("PATCH", "dags", dag_id, params={"update_mask": "is_paused"}, json={"is_paused": paused})

    def has_running_run(self, dag_id: str) -> bool:
        return bool(self._call("GET", "dags", dag_id, "dagRuns", params={"state": "running", "limit": 1})["dag_runs"])

    def has_busy_task(self, dag_id: str) -> bool:
        wanted = {"state": ["queued", "running", "restarting"], "limit": 1}
        return bool(self._call("GET", "dags", dag_id, "dagRuns", "~", "taskInstances", params=wanted)["task_instances"])

    def record(self, run: Run, states: dict[str, str]) -> None:
        """Give a paused DAG a finished run. `states` is by task, parents first: marking one resets its children."""
        place = ("dags", run.dag_id, "dagRuns", self._find(run) or self._create(run))
        for task_id, state in states.items():
            body = {"new_state": state} | ({"dry_run": False} if self.major == 2 else {})
            self._call("PATCH", *place, "taskInstances", task_id, json=body, tolerate=(404, 409))
        self._call("PATCH", *place, json={"state": run.state})

    def _find(self, run: Run) -> str | None:
        if run.logical_date:
            name = "execution_date" if self.major == 2 else "logical_date"
            same = {f"{name}_{bound}": run.logical_date.isoformat() for bound in ("gte", "lte")}
            found = self._call("GET", "dags", run.dag_id, "dagRuns", params=same)["dag_runs"]
            return next((each["dag_run_id"] for each in found if each["logical_date"]), None)
        for run_id in (run.run_id, _id_there(run)):
            if self._call("GET", "dags", run.dag_id, "dagRuns", run_id, tolerate=(404,)):
                return run_id
        return None

    def _create(self, run: Run) -> str:
        body = {"dag_run_id": _id_there(run), "logical_date": _text(run.logical_date), "note": "It ran in Tradewind."}
        if run.data_interval_start and run.data_interval_end:
            body["data_interval_start"] = _text(run.data_interval_start)
            body["data_interval_end"] = _text(run.data_interval_end)
        if self.major == 3:
            body["run_after"] = _text(run.run_after)
        self._call("POST", "dags", run.dag_id, "dagRuns", json=body | {"conf": values.to_plain(run.conf)})
        return _id_there(run)

    def _log_in(self) -> None:
        if self._login and self.major == 2:
            self._client.auth = (self._login["username"], self._login["password"])
        elif self._login:
            self._client.headers.pop("Authorization", None)
            token = self._read(self._send("POST", "/auth/token", json=self._login))["access_token"]
            self._client.headers["Authorization"] = f"Bearer {token}"

    def _call(self, method: str, *parts: str, tolerate: Collection[int] = (), **options: Any) -> Any:
        path = "/".join([f"/api/v{self.major - 1}", *(quote(part, safe="") for part in parts)])
        response = self._send(method, path, **options)
        if response.status_code in (401, 403) and self.major == 3:  # a token may expire during a long wait
            self._log_in()
            response = self._send(method, path, **options)
        return None if response.status_code in tolerate else self._read(response)

    def _send(self, method: str, path: str, **options: Any) -> httpx2.Response:
        try:
            return self._client.request(method, self._url + path, **options)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise UserError(f"Airflow's API cannot be reached: {error}. Check --url.") from None

    def _read(self, response: httpx2.Response) -> Any:
        said = f"Airflow answered {response.status_code} to {response.request.method} {response.url.path}"
        if response.status_code in (401, 403):
            raise UserError(f"{said}. {_LOGIN_ADVICE}")
        if "json" not in response.headers.get("Content-Type", ""):
            raise UserError(f"{said}, and not in JSON. Check that --url is the address of its web server.")
        if not response.is_success:
            raise UserError(f"{said}: {response.text[:500]}")
        return response.json()


def _id_there(run: Run) -> str:
    """The API makes only manual runs, and refuses them an id like a scheduled run's."""
    return RETURNED + run.run_id


def _text(moment: datetime | None) -> str | None:
    return moment.isoformat() if moment else None
