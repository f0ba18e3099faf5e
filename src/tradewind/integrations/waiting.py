"""What `deferrable` means for the tasks that have no trigger."""

from typing import Any

from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensor import BaseSensorOperator, defers


class RemoteSensor(BaseSensorOperator):
    """A deferrable one is rescheduled. That too holds no slot or process between pokes, and a poke starts at once."""

    def __init__(self, *, deferrable: bool | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deferrable = defers(deferrable)
        if self.deferrable:
            self.mode = "reschedule"


def note_not_deferred(task: BaseOperator, deferrable: bool) -> None:
    if deferrable:
        task.log.info("deferrable=True: %s has no trigger, and does its work in this process.", task.task_type)
