"""Why a task instance has not run yet, from the same checks that hold it back."""

from tradewind.engine.graph import sources
from tradewind.engine.limits import obstacle
from tradewind.engine.reasons import Reason
from tradewind.engine.rules import Verdict
from tradewind.engine.runs import LiveRun
from tradewind.model.records import TaskInstance
from tradewind.model.states import FINISHED, RunState, TaskState

_NOT_LOOKED_AT = Reason("scheduler", "Nothing holds it back. It starts as soon as a scheduler looks at it.")


def reasons(run: LiveRun, task: TaskInstance) -> list[Reason]:
    """Empty for an instance that is running or has finished."""
    if task.state in FINISHED or task.state is TaskState.RUNNING:
        return []
    if not run.active:
        return [Reason("run_ended", f"Its run has ended in {run.record.state}. Clear the task to run it.")]
    if task.state is TaskState.QUEUED:
        queue = run.progress.nodes[task.task_id].spec.queue
        return [Reason("worker", f"It waits for a worker, in the queue {queue!r}. {task.error or ''}".strip())]
    found = [run.dag.obstacle(run) if run.record.state is RunState.QUEUED else None]
    if task.state is TaskState.RESTARTING:
        found.append(Reason("stopping", "It was cleared, and its old process is being stopped."))
    elif task.state is TaskState.DEFERRED and task.deferral and task.deferral.trigger:
        found.append(Reason("trigger", f"It waits for its trigger, {task.deferral.trigger}."))
    elif task.wake_at and task.state not in (TaskState.NONE, TaskState.SCHEDULED):
        text = f"It is {task.state} until {task.wake_at.isoformat()}."
        found.append(Reason("time", f"{text} {task.error}" if task.error else text))
    elif task.state is TaskState.NONE:
        found += _dependencies(run, task)
    for need in run.attempts.claim(task):
        if obstacle((need,)):
            found.append(need[0].reason(need[1]))
    return list(dict.fromkeys(reason for reason in found if reason)) or [_NOT_LOOKED_AT]


def _dependencies(run: LiveRun, task: TaskInstance) -> list[Reason | None]:
    nodes = run.progress.nodes
    node = nodes[task.task_id]
    found = [run.dag.past.obstacle(run, node.spec) if node.spec.depends_on_past else None]
    if node.verdict(task.map_index) is Verdict.WAIT:
        parents = (*node.spec.upstream, *node.spec.setups)
        waiting = tuple(sorted({name for name in parents if nodes[name].own.empty or not nodes[name].own.done}))
        text = f"Its trigger rule, {node.spec.trigger_rule}, waits for {', '.join(waiting)}."
        found.append(Reason("parents", text, waiting))
    elif node.spec.expand is not None and run.progress.output_lengths(node) is Verdict.WAIT:
        waiting = tuple(sorted({name for name in sources(node.spec.expand) if not nodes[name].own.done}))
        found.append(Reason("parents", f"It waits for the output of {', '.join(waiting)}, to expand over.", waiting))
    return found
