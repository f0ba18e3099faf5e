"""The one HTTP client that every system's REST API is measured with."""

import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPResponse
from typing import Any

from benchmarks.systems.base import PATIENCE, BenchmarkError, System, answers, free_port

CONNECTIONS = 4


class Client:
    def __init__(self, system: System) -> None:
        """Starts the system's API server, and logs in."""
        self.port = free_port()
        self.headers = {"Content-Type": "application/json", "Accept": "application/json"}
        self.login = system.serve_api(self.port)
        system.wait("the REST API", lambda: answers(self.port, "/api/v2/version"))
        self.token = self.call("POST", "/auth/token", self.login)["access_token"]
        self.headers["Authorization"] = f"Bearer {self.token}"

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self.open(method, path, body) as response:
            return json.load(response)

    @contextmanager
    def open(self, method: str, path: str, body: object = None, **headers: str) -> Iterator[HTTPResponse]:
        with self._connect() as connection:
            yield self._send(connection, method, path, body, **headers)

    def rate(self, path: str, seconds: float) -> float:
        """Answers per second, when each connection asks again as soon as it has read one."""

        def repeat(_: int) -> int:
            count = 0
            with self._connect() as connection:
                while time.monotonic() < start + seconds:
                    self._send(connection, "GET", path).read()
                    count += 1
            return count

        start = time.monotonic()
        with ThreadPoolExecutor(CONNECTIONS) as threads:
            return sum(threads.map(repeat, range(CONNECTIONS))) / (time.monotonic() - start)

    def _connect(self) -> closing[HTTPConnection]:
        return closing(HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE))

    def _send(
        self, connection: HTTPConnection, method: str, path: str, body: object = None, **headers: str
    ) -> HTTPResponse:
        connection.request(method, path, None if body is None else json.dumps(body).encode(), self.headers | headers)
        response = connection.getresponse()
        if response.status >= 300:
            raise BenchmarkError(f"{method} {path} gave {response.status}: {response.read(500)!r}")
        return response
