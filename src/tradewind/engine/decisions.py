"""What the engine has decided since it was last asked."""

from dataclasses import dataclass, field

from tradewind.model.jobs import Callback, Launch, ManualSlot, NextSlot, Watch
from tradewind.model.records import AssetUpdate, Payload, Run, TaskInstance
from tradewind.model.schedules import Interval, Slot
from tradewind.model.spec import TaskSpec
from tradewind.model.states import TaskState

Key = tuple[int, str, int]


@dataclass(frozen=True, slots=True)
class Start:
    job_id: str
    work: Launch | Watch
    spec: TaskSpec
    not_before: int  # the revision at which its run was created or last cleared


@dataclass(slots=True)
class Decisions:
    # To commit.
    runs: dict[int, Run] = field(default_factory=dict)
    added: dict[Key, TaskInstance] = field(default_factory=dict)
    changed: dict[Key, tuple[TaskInstance, TaskState]] = field(default_factory=dict)  # with its state in the store
    dropped: list[TaskInstance] = field(default_factory=list)
    past_tries: list[TaskInstance] = field(default_factory=list)
    xcoms: list[tuple[TaskInstance, str, Payload]] = field(default_factory=list)
    stale_xcoms: list[TaskInstance] = field(default_factory=list)
    assets: list[tuple[Run, TaskInstance, AssetUpdate]] = field(default_factory=list)
    new_runs: list[tuple[str, Slot | None]] = field(default_factory=list)  # a run without a slot consumes asset events
    ended_runs: list[Run] = field(default_factory=list)
    plans: dict[str, tuple[Interval | None, Slot | None]] = field(default_factory=dict)  # a DAG's last and next
    callbacks: dict[str, Callback] = field(default_factory=dict)

    # To carry out once that is committed.
    starts: list[Start] = field(default_factory=list)
    stops: list[tuple[str, TaskState | None]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: dict[str, NextSlot | ManualSlot] = field(default_factory=dict)

    def add(self, task: TaskInstance) -> None:
        self.added[task.run, task.task_id, task.map_index] = task

    def change(self, task: TaskInstance) -> None:
        """Call this before the instance's state is changed."""
        key = (task.run, task.task_id, task.map_index)
        if key not in self.added and key not in self.changed:
            self.changed[key] = (task, task.state)

    def drop(self, task: TaskInstance) -> None:
        key = (task.run, task.task_id, task.map_index)
        if self.added.pop(key, None) is None:
            self.changed.pop(key, None)
            self.dropped.append(task)
