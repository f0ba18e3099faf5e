"""Sensors: operators that wait for a condition by checking it again and again."""

from __future__ import annotations

import random
import time
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from tradewind import settings
from tradewind.sdk import timezone
from tradewind.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferralTimeout,
)
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.skipping import SkipMixin

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

SensorClass = TypeVar("SensorClass", bound="type[BaseSensorOperator]")


class PokeReturnValue:
    """The answer of a poke, with a value to store as the sensor's XCom."""

    def __init__(self, is_done: bool, xcom_value: Any = None) -> None:
        self.is_done = is_done
        self.xcom_value = xcom_value

    def __bool__(self) -> bool:
        return bool(self.is_done)


class BaseSensorOperator(BaseOperator, SkipMixin):
    """Calls `poke` until it returns something true. In `reschedule` mode it has no process between pokes."""

    ui_color = "#e6f1f2"
    valid_modes: tuple[str, ...] = ("poke", "reschedule")

    def __init__(
        self,
        *,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if timeout is None:
            timeout = settings.current().getfloat("sensors", "default_timeout")
        self.poke_interval = self._seconds("poke_interval", poke_interval)
        self.timeout = self._seconds("timeout", timeout)
        self.max_wait = None if max_wait is None else timedelta(seconds=self._seconds("max_wait", max_wait))
        self.exponential_backoff = exponential_backoff
        if mode not in self.valid_modes:
            allowed = " or ".join(map(repr, self.valid_modes))
            raise AirflowException(f"Sensor {self.task_id!r} has mode={mode!r}. Use {allowed}.")
        self.mode = mode
        if soft_fail and never_fail:
            raise ValueError(f"Sensor {self.task_id!r} has both soft_fail and never_fail. Choose one.")
        self.soft_fail = soft_fail
        self.silent_fail = silent_fail
        self.never_fail = never_fail

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    def poke(self, context: Context) -> bool | PokeReturnValue:
        raise AirflowException(f"{type(self).__name__} has no poke method. Give it one that says whether to go on.")

    def execute(self, context: Context) -> Any:
        started = self._waiting_since(context)
        while not (answer := self._poke_once(context)):
            waited = (timezone.utcnow() - started).total_seconds()
            if waited > self.timeout:
                message = f"The sensor has timed out: it waited {waited:.1f} s, and its timeout is {self.timeout:g} s."
                raise AirflowSkipException(message) if self.soft_fail else AirflowSensorTimeout(message)
            pause = self._pause_after(waited)
            if self.reschedule:
                raise AirflowRescheduleException(timezone.utcnow() + timedelta(seconds=pause))
            time.sleep(pause)
        self.log.info("The condition is met.")
        return answer.xcom_value if isinstance(answer, PokeReturnValue) else None

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except AirflowSkipException:
            raise
        except AirflowException as error:
            if self.soft_fail or self.never_fail:
                raise self._skip_for(error) from error
            if isinstance(error, TaskDeferralTimeout):
                raise AirflowSensorTimeout(str(error)) from error
            raise

    def _waiting_since(self, context: Context) -> datetime:
        """When this try began, which for a rescheduled sensor was in an earlier process."""
        return (self.reschedule and context["ti"].start_date) or timezone.utcnow()

    def _poke_once(self, context: Context) -> bool | PokeReturnValue:
        try:
            return self.poke(context)
        except AirflowSkipException:
            raise
        except (AirflowSensorTimeout, AirflowTaskTimeout, AirflowFailException) as error:
            if self.soft_fail or self.never_fail:
                raise self._skip_for(error) from error
            raise
        except Exception as error:
            if self.silent_fail:
                self.log.exception("The poke failed. The sensor goes on, because silent_fail is set.")
                return False
            if self.never_fail:
                raise self._skip_for(error) from error
            raise

    def _skip_for(self, error: BaseException) -> AirflowSkipException:
        return AirflowSkipException(f"Skipped, because {'soft' if self.soft_fail else 'never'}_fail is set: {error}")

    def _pause_after(self, waited: float) -> float:
        if not self.exponential_backoff:
            return self.poke_interval
        # Pausing for about as long as has been waited doubles the pauses, with no count to carry between processes.
        pause = min((self.poke_interval + waited) * random.uniform(0.5, 1), self.timeout - waited)
        return min(pause, self.max_wait.total_seconds()) if self.max_wait else pause

    def _seconds(self, name: str, value: timedelta | float) -> float:
        seconds = value.total_seconds() if isinstance(value, timedelta) else value
        if not isinstance(seconds, int | float) or seconds < 0:
            raise AirflowException(
                f"Sensor {self.task_id!r} has {name}={value!r}. Give seconds or a timedelta, zero or more."
            )
        return seconds


def poke_mode_only(cls: SensorClass) -> SensorClass:
    """Mark a sensor class that keeps state between pokes, and so cannot be rescheduled."""

    def set_mode(sensor: BaseSensorOperator, mode: str) -> None:
        if mode != "poke":
            raise ValueError(f"{cls.__name__} keeps state between pokes, so it cannot have mode={mode!r}. Use 'poke'.")

    cls.mode = property(lambda sensor: "poke", set_mode)  # type: ignore[assignment]
    return cls


def defers(deferrable: bool | None) -> bool:
    """An operator's `deferrable` argument, or the site's default where it was left out."""
    if deferrable is None:
        return settings.current().getboolean("operators", "default_deferrable")
    return deferrable
