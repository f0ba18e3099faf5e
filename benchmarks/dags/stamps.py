"""What the benchmark's tasks do: append a line that says who ran, and when."""

import os
import time

FOLDER = os.environ["BENCHMARK_STAMPS"]
SIZE = int(os.environ["BENCHMARK_SIZE"])


def stamp(name, file="done"):
    descriptor = os.open(f"{FOLDER}/{file}", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    os.write(descriptor, f"{name} {time.monotonic()}\n".encode())
    os.close(descriptor)


def released():
    return os.access(f"{FOLDER}/released", os.F_OK)
