"""Why a run or a task instance has not happened, from the same checks that hold it back."""

from collections.abc import Iterable
from dataclasses import replace

from tradewind.engine.dags import LiveDag
from tradewind.engine.graph import sources
from tradewind.engine.limits import Limit, obstacle
from tradewind.engine.planner import lacking
from tradewind.engine.progress import Node, Progress
from tradewind.engine.reasons import Reason
from tradewind.engine.rules import Verdict
from tradewind.engine.runs import LiveRun
from tradewind.model.records import UNMAPPED, TaskInstance
from tradewind.model.schedules import Unscheduled
from tradewind.model.states import FAILURES, FINISHED, RunState, TaskState

_NAMED = 5
_NOT_LOOKED_AT = Reason("scheduler", "Nothing holds it back. It starts as soon as a scheduler looks at it.")


def reasons(run: LiveRun, task: TaskInstance) -> list[Reason]:
    """Empty for an instance that is running or has finished."""
    if task.state in FINISHED or task.state is TaskState.RUNNING:
        return []
    if not run.active:
        return [Reason("run_ended", f"Its run has ended in {run.record.state}. Clear the task to run it.")]
    if task.state is TaskState.QUEUED:
        queue = run.progress.nodes[task.task_id].spec.queue
        return [
            Reason("worker", f"It waits for a worker, in the queue {queue!r}. {task.error or ''}".strip(), (queue,))
        ]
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
            found.append(_full(run, *need))
    return list(dict.fromkeys(reason for reason in found if reason)) or [_NOT_LOOKED_AT]


def no_run(dag: LiveDag) -> list[Reason]:
    """Why the DAG's next run has not been created."""
    spec, now, slot = dag.spec, dag.shared.now, dag.planner.upcoming()
    found = [gate.reason(1) for gate in dag.closed_gates()]
    if spec.parent:
        return [*found, Reason("unscheduled", f"It is a SubDAG, which runs when {spec.parent} runs it.")]
    if dag.record.broken or not dag.record.present:
        return found
    if slot and slot.run_after > now:
        earliest, due = spec.window.earliest, slot.run_after.isoformat()
        if earliest and earliest > now:
            found.append(Reason("start_date", f"Its start date is {earliest.isoformat()}, so it first runs at {due}."))
        elif slot.interval.start < slot.interval.end:
            text = f"The interval from {slot.interval.start.isoformat()} is not over. Its run is due at {due}."
            found.append(Reason("interval", text))
        else:
            found.append(Reason("interval", f"Its next run is due at {due}."))
    elif not slot and not isinstance(spec.schedule, Unscheduled):
        ends = f" Its end date is {spec.window.latest.isoformat()}." if spec.window.latest else ""
        found.append(Reason("end_date", f"Its schedule calls for no more runs.{ends}"))
    elif not slot and not spec.assets:
        found.append(Reason("unscheduled", "It has no schedule, so it runs only when it is triggered."))
    if spec.assets and (missing := lacking(spec.assets, dag.planner.arrived)):
        names = tuple(dict.fromkeys(asset.uri or asset.name for asset in missing))
        found.append(Reason("datasets", f"It waits for an update of {listed(names)}.", names))
    if not dag.room:
        taken = tuple(sorted(run.record.run_id for run in dag.active_runs))
        text = f"It may have no more active runs (max_active_runs is {spec.max_active_runs}): {listed(taken)}."
        found.append(Reason("max_active_runs", text, taken))
    return found or [_NOT_LOOKED_AT]


def ruled_out(progress: Progress, task: TaskInstance, branch: str | None) -> Reason | None:
    """Why an instance is skipped or upstream_failed, unless it or a person chose that. `branch` is a task that did."""
    node, skipped = progress.nodes[task.task_id], task.state is TaskState.SKIPPED
    if skipped and branch:
        return Reason("branch", f"It was skipped by {branch}.", (branch,))
    verdict = Verdict.SKIP if skipped else Verdict.UPSTREAM_FAILED
    if node.verdict(task.map_index) is verdict:
        parents = sorted({*node.spec.upstream, *node.spec.setups})
        states = (TaskState.SKIPPED,) if skipped else FAILURES
        blamed = tuple(name for name in parents if progress.nodes[name].own.any(*states)) or tuple(parents)
        how = listed(f"{name} ({_outcome(progress.nodes[name])})" for name in blamed)
        return Reason("parents", f"Its trigger rule, {node.spec.trigger_rule}, was not met by {how}.", blamed)
    if node.spec.expand is not None and task.map_index == UNMAPPED:
        inputs, lengths = tuple(sorted(set(sources(node.spec.expand)))), progress.output_lengths(node)
        text = f"It had nothing to expand over{f' from {listed(inputs)}' if inputs else ''}."
        return Reason("parents" if lengths is verdict else "skipped", text, inputs)
    return None


def listed(names: Iterable[str]) -> str:
    every = list(names)
    return ", ".join(every[:_NAMED]) + (f" and {len(every) - _NAMED:,} more" if len(every) > _NAMED else "")


def _outcome(node: Node) -> str:
    return " and ".join(state for state in TaskState if node.own.any(state)) or "unfinished"


def _full(run: LiveRun, limit: Limit, wanted: int) -> Reason:
    holders = (
        (other.record.dag_id, other.record.run_id, *key)
        for other in run.shared.runs.values()
        for key in other.attempts.holding(limit)
    )
    return replace(limit.reason(wanted), holders=tuple(holders) if limit.size else ())


def _dependencies(run: LiveRun, task: TaskInstance) -> list[Reason | None]:
    nodes = run.progress.nodes
    node = nodes[task.task_id]
    found = [run.dag.past.obstacle(run, node.spec) if node.spec.depends_on_past else None]
    if node.verdict(task.map_index) is Verdict.WAIT:
        parents = (*node.spec.upstream, *node.spec.scope, *node.spec.setups)
        waiting = tuple(sorted({name for name in parents if _awaited(run, task, nodes[name])}))
        text = f"Its trigger rule, {node.spec.trigger_rule}, waits for {listed(waiting)}."
        found.append(Reason("parents", text, waiting))
    elif node.spec.expand is not None and run.progress.output_lengths(node) is Verdict.WAIT:
        waiting = tuple(sorted({name for name in sources(node.spec.expand) if not nodes[name].own.done}))
        found.append(Reason("parents", f"It waits for the output of {', '.join(waiting)}, to expand over.", waiting))
    return found


def _awaited(run: LiveRun, task: TaskInstance, parent: Node) -> bool:
    name, only = parent.spec.task_id, run.record.only_tasks
    if only is not None and name not in only:
        return False
    if task.map_index != UNMAPPED and run.dag.graph.aligned(task.task_id, name):
        return parent.state_at(task.map_index) not in FINISHED
    return parent.own.empty or not parent.own.done
