"""A stand-in for BigQuery's jobs API. SQLite runs the queries, and a job whose text has `HOLD` waits to be released."""

import json
import re
import sqlite3

import pytest

from tests.services.stand_in import Reply, StandIn

PAGE = 2  # rows
TYPES = {int: "INTEGER", float: "FLOAT"}


def error(status, reason, message):
    return Reply({"error": {"code": status, "message": message, "errors": [{"reason": reason}]}}, status)


class BigQuery(StandIn):
    def reset(self):
        self.jobs, self.results = {}, {}
        self.db = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        self.db.execute("ATTACH ':memory:' AS shop")  # the one dataset
        self.held, self.polls = True, 0
        self.lost_answers = 0  # how many more jobs are accepted, and yet answered with a 503

    def connections(self):
        extra = {"is_anonymous": True, "project": "shop"}
        return {
            "BIGQUERY_EMULATOR_HOST": self.url,
            "AIRFLOW_CONN_GOOGLE_CLOUD_DEFAULT": json.dumps({"conn_type": "google_cloud_platform", "extra": extra}),
        }

    def configurations(self):
        return [job["configuration"] for job in self.jobs.values()]

    def answer(self, request):
        route = re.fullmatch(r"/bigquery/v2/projects/([^/]+)/(jobs|queries)(?:/([^/]+))?(/cancel)?", request.path)
        project, kind, job_id, cancel = route.groups()
        if not job_id:
            return self._insert(request.body)
        job = self.jobs.get(job_id)
        wanted = {"projectId": project, "jobId": job_id, "location": request.query.get("location", "US")}
        if not job or job["jobReference"] != wanted:  # a job in a region is found only by naming that region
            return error(404, "notFound", f"Not found: Job {project}:{job_id}")
        if cancel:
            self._end(job, "stopped", "Job execution was cancelled: User requested cancellation")
            return Reply({"job": job})
        self.polls += 1
        if job["status"]["state"] != "DONE" and not (self.held and "HOLD" in str(job["configuration"])):
            self._run(job)
        return Reply(job if kind == "jobs" else self._page(job, request.query))

    def _insert(self, job):
        job_id = job["jobReference"]["jobId"]
        if not re.fullmatch(r"[\w-]{1,1024}", job_id, re.ASCII):
            return error(400, "invalid", f"Invalid job ID {job_id}")
        if job_id in self.jobs:
            return error(409, "duplicate", f"Already Exists: Job {job_id}")
        job["jobReference"].setdefault("location", "US")
        job = self.jobs[job_id] = job | {"status": {"state": "RUNNING"}}
        if self.lost_answers:
            self.lost_answers -= 1
            return error(503, "backendError", "Error encountered during execution. Retrying may solve the problem.")
        return Reply(job)

    def _run(self, job):
        query = job["configuration"].get("query", {})
        sql = query.get("query", "")
        try:
            if table := query.get("destinationTable"):
                name = "{datasetId}.{tableId}".format(**table)
                if query.get("writeDisposition") == "WRITE_TRUNCATE":
                    self.db.execute(f"DROP TABLE IF EXISTS {name}")
                sql = f"CREATE TABLE {name} AS {sql}"
            cursor = self.db.execute(sql)
        except sqlite3.Error as fault:
            return self._end(job, "invalidQuery", str(fault))
        self.results[job["jobReference"]["jobId"]] = [each[0] for each in cursor.description or ()], cursor.fetchall()
        job["status"] = {"state": "DONE"}
        return None

    def _end(self, job, reason, message):
        fault = {"reason": reason, "message": message}
        job["status"] = {"state": "DONE", "errorResult": fault, "errors": [fault]}

    def _page(self, job, query):
        names, rows = self.results[job["jobReference"]["jobId"]]
        start = int(query.get("pageToken", 0))
        end = start + min(PAGE, int(query.get("maxResults", PAGE)))
        types = [TYPES.get(type(value), "STRING") for value in (rows[0] if rows else names)]
        return {
            "jobReference": job["jobReference"],
            "jobComplete": True,
            "schema": {"fields": [{"name": name, "type": kind} for name, kind in zip(names, types, strict=True)]},
            "totalRows": str(len(rows)),
            "rows": [{"f": [{"v": None if value is None else str(value)} for value in row]} for row in rows[start:end]],
        } | ({"pageToken": str(end)} if end < len(rows) else {})


@pytest.fixture(scope="session")
def bigquery():
    with BigQuery() as server:
        yield server
