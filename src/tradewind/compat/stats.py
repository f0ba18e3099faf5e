"""`airflow.stats`, as it is on an Airflow with metrics turned off: timers measure, and nothing is sent."""

from time import perf_counter
from typing import Self


class Timer:
    duration: float | None = None  # in milliseconds

    def start(self) -> Self:
        self._started = perf_counter()
        return self

    def stop(self, send: bool = True) -> None:
        self.duration = (perf_counter() - self._started) * 1000

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.stop()


class Stats:
    @staticmethod
    def incr(stat: str, *values: object, **options: object) -> None:
        pass

    decr = gauge = timing = incr

    @staticmethod
    def timer(stat: str | None = None, *values: object, **options: object) -> Timer:
        return Timer()
