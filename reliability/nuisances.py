"""Tasks that misbehave. They are appended to the workload's file, so that they fork from the same parents."""

import ctypes
import os
import resource
import socket
from contextlib import suppress
from hashlib import shake_128
from pathlib import Path

from airflow import DAG
from airflow.decorators import task

from tradewind.model.environment import ADDRESS_VARIABLE
from tradewind.model.jobs import Done, Outcome
from tradewind.model.states import TaskState
from tradewind.runner.channel import HEADER, frame
from tradewind.runner.messages import Report

GARBAGE = {
    "noise": shake_128().digest(100_000),
    "nothing": HEADER.pack(0),
    "half": HEADER.pack(1000) + b"\x91",
    "nesting": HEADER.pack(100_000) + b"\x91" * 100_000,
    "bad_text": frame(["Ask", "text", None]).replace(b"text", b"\xff" * 4),
    "bad_report": frame(Report("text", Done())).replace(b"text", b"\xff" * 4),
    "wrong_result": frame(Report("", Done())),
    "wrong_state": frame(Report("", Outcome(TaskState.QUEUED))),
}
hoard = []


with DAG("crash", schedule=None):

    @task
    def segfault():
        ctypes.string_at(0)

    @task
    def kill_own_group():
        os.killpg(0, 9)

    @task
    def close_everything():
        os.closerange(0, 1024)

    segfault(), kill_own_group(), close_everything()


with DAG("flood", schedule=None):

    @task
    def one_line():
        for _ in range(32):
            os.write(1, b"x" * 2**20 + b"\xc6")

    @task
    def many_lines():
        for number in range(100_000):
            print(number)

    one_line(), many_lines()


with DAG("garbage", schedule=None):

    @task
    def on_channel(kind):
        for descriptor in range(3, 64):
            with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as channel:
                channel.sendall(GARBAGE[kind])

    @task
    def on_socket():
        for garbage in GARBAGE.values():
            with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError):
                connection.connect(os.environ[ADDRESS_VARIABLE])
                connection.sendall(garbage)
                connection.shutdown(socket.SHUT_WR)
                connection.recv(1)  # until the supervisor hangs up

    on_channel.expand(kind=list(GARBAGE)), on_socket()


with DAG("memory", schedule=None):

    @task
    def eat():
        """It keeps what it took, so that nothing is left to report the failure with."""
        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, used + 2**27))
        for size in (2**20, 2**12, 2**6):
            with suppress(MemoryError):
                while True:
                    hoard.append(b"x" * size)
        raise MemoryError

    eat()
