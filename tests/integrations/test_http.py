import json
import sqlite3
import threading
from base64 import b64encode
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import requests
import tenacity

from tradewind.integrations.http import HttpHook, HttpOperator, HttpSensor
from tradewind.sdk.exceptions import AirflowException

EXAMPLES = Path(__file__).parents[2] / "examples"


class Echo(BaseHTTPRequestHandler):
    """Gives the server's next prepared answer, or else the request itself."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        request = {"method": self.command, "path": self.path, "body": body, "headers": dict(self.headers)}
        if self.path == "/silent":
            self.rfile.read()
            return
        status, answer = self.server.answers.pop(0) if self.server.answers else (200, request)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_GET


@pytest.fixture
def api(connect, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.answers, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        connect("http_default", server.url)
        yield server
        server.shutdown()


def call(**arguments):
    return HttpOperator(task_id="call", **arguments).execute({"ds": "2024-03-05"})


def test_the_connection_gives_the_address_login_and_headers(api, connect):
    address = {"host": "http://127.0.0.1/v1/", "port": api.server_port}
    connect("shop", **address, login="me", password="hunter22", extra={"X-Key": 7, "timeout": "30"})
    seen = json.loads(call(http_conn_id="shop", endpoint="/teas", data="é".encode(), headers={"X-Own": "a"}))
    assert (seen["method"], seen["path"], seen["body"]) == ("POST", "/v1/teas", "é")
    wanted = {"X-Key": "7", "X-Own": "a", "Authorization": f"Basic {b64encode(b'me:hunter22').decode()}"}
    assert wanted.items() <= seen["headers"].items()
    assert "timeout" not in seen["headers"]


@pytest.mark.parametrize(
    ("uri", "url"),
    [
        ("https://shop.example", "https://shop.example/teas"),
        ("http://shop.example:8443/https", "https://shop.example:8443/teas"),
        ("http://https://shop.example/v1", "https://shop.example/v1/teas"),
    ],
)
def test_each_way_of_writing_an_address_is_understood(connect, uri, url):
    assert HttpHook(http_conn_id=connect("shop", uri)).url_from_endpoint("teas") == url


def test_data_is_the_query_of_a_get_and_the_filter_sees_the_context(api):
    found = call(method="get", data={"q": "a&b"}, response_filter=lambda response, ds: (response.json()["path"], ds))
    assert found == ("/?q=a%26b", "2024-03-05")


def test_a_bad_status_or_a_failed_check_fails_the_task(api):
    api.answers = [(500, "oops")] * 2
    with pytest.raises(AirflowException, match=r"^500:"):
        call()
    assert call(extra_options={"check_response": False}) == '"oops"'
    with pytest.raises(AirflowException, match="response_check"):
        call(response_check=lambda response: False)


def test_a_timeout_is_honoured_and_a_misspelt_option_refused(api):
    with pytest.raises(requests.Timeout):
        call(endpoint="silent", extra_options={"timeout": 0.05})
    with pytest.raises(TypeError, match="Did you mean 'timeout'"):
        call(extra_options={"timout": 1})


def test_pages_are_followed_and_retried(api):
    api.answers = [(503, "busy")]
    paths = call(
        method="GET",
        data={"size": 5, "page": 1},
        pagination_function=lambda response: {"data": {"page": 2}} if "page=1" in response.url else None,
        response_filter=lambda pages: [page.json()["path"] for page in pages],
        retry_args={"stop": tenacity.stop_after_attempt(2)},
    )
    assert paths == ["/?size=5&page=1", "/?size=5&page=2"]


def test_the_sensor_waits_only_through_the_allowed_statuses(api):
    api.answers = [(404, ""), (200, "no"), (200, "yes"), (503, ""), (503, "")]
    sensor = HttpSensor(task_id="wait", endpoint="", response_check=lambda response: response.json() == "yes")
    assert [sensor.poke({}) for _ in range(3)] == [False, False, True]
    with pytest.raises(AirflowException, match="503"):
        sensor.poke({})
    assert HttpSensor(task_id="wait", endpoint="", response_error_codes_allowlist=["503"]).poke({}) is False


def test_the_example_takes_users_from_an_api_into_sqlite(api, site):
    api.answers = [(200, [{"id": 7, "name": "O'Seven ", "email": "Seven@example.com"}])] * 20
    site.env["AIRFLOW_CONN_USERS_API"] = api.url
    site.configure(core__dags_are_paused_at_creation=False)
    site.write("users.py", (EXAMPLES / "users.py").read_text())
    site.start()
    assert site.finished(site.wait(lambda: site.runs("example_users"))[0]).state == "success"
    assert site.run("example_users").state == "success"
    with closing(sqlite3.connect(site.home / "example_users.db")) as db:
        assert db.execute("SELECT * FROM users").fetchall() == [(7, "O'Seven", "seven@example.com")]


def test_a_file_with_the_old_paths_runs_and_a_deferrable_sensor_gives_up_its_process(api, site):
    api.answers = [(404, ""), (200, ""), (200, "healthy")]
    site.env["AIRFLOW_CONN_API"] = api.url
    site.dag(
        "old",
        """
        from airflow.operators.http_operator import SimpleHttpOperator
        from airflow.operators.sqlite_operator import SQLiteOperator
        from airflow.sensors.http_sensor import HttpSensor

        with DAG("old", schedule=None, default_args={"http_conn_id": "api", "endpoint": "health"}):
            (
                SQLiteOperator(task_id="create", sql="CREATE TABLE users (id)", database="people")
                >> HttpSensor(task_id="wait", deferrable=True, poke_interval=0.05)
                >> SimpleHttpOperator(task_id="check", method="GET")
            )
        """,
    )
    site.start()
    run = site.run("old")
    assert site.xcom(run, "check") == '"healthy"'
    assert site.tasks(run)["wait"].reschedules == 1
    assert (site.home / "people").exists()


def test_the_login_and_query_of_an_address_are_not_logged(api, caplog):
    with caplog.at_level("INFO"):
        call(http_conn_id=None, endpoint=api.url.replace("//", "//me:hunter22@") + "/teas?key=hunter23")
    assert f"POST {api.url}/teas" in caplog.messages
