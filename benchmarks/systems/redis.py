"""A throwaway Redis server on the loopback address, as Celery's broker."""

import shutil

from benchmarks.systems.base import BenchmarkError, System, free_port


def start(system: System) -> str:
    """Returns its URL. It counts among the system's processes, and stops with them."""
    if not shutil.which("redis-server"):
        raise BenchmarkError("redis-server is not on PATH. Install Redis, or leave out the systems that use Celery.")
    port = free_port()
    system.serve("redis", "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "")
    system.wait("Redis", lambda: "Ready to accept" in (system.folder / "redis.log").read_text())
    return f"redis://127.0.0.1:{port}/0"


def await_worker(system: System, url: str) -> None:
    system.wait("the worker", lambda: "cmd=brpop" in system.call("redis-cli", "-u", url, "client", "list"))
