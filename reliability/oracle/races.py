"""Whether a plan's outcome can depend on which task finishes first.

That takes a forecast of the states, which shares no code with the engine. It chooses DAGs, and judges no result.
"""

from math import prod

from reliability.oracle.plans import EAGER_RULES, Expansion, Plan, Task

RUN, SUCCESS, FAILED, SKIPPED, UPSTREAM_FAILED = "run", "success", "failed", "skipped", "upstream_failed"
FAILURES = {FAILED, UPSTREAM_FAILED}


class Race(Exception):
    pass


def verdicts(rule: str, parents: set[str]) -> set[str]:
    """What a trigger rule can make of parents that end in these states, over every order of their ending."""
    failed, skipped, succeeded = bool(parents & FAILURES), SKIPPED in parents, SUCCESS in parents
    ends = {
        "all_success": {UPSTREAM_FAILED: failed, SKIPPED: skipped},
        "all_failed": {SKIPPED: succeeded or skipped},
        "all_skipped": {SKIPPED: succeeded or failed},
        "all_done_min_one_success": {SKIPPED: skipped, UPSTREAM_FAILED: not (skipped or succeeded)},
        "none_failed": {UPSTREAM_FAILED: failed},
        "none_failed_min_one_success": {UPSTREAM_FAILED: failed, SKIPPED: not (failed or succeeded)},
        "none_failed_or_skipped": {UPSTREAM_FAILED: failed, SKIPPED: not (failed or succeeded)},
        "none_skipped": {SKIPPED: skipped},
        "one_success": {UPSTREAM_FAILED: failed and not succeeded, SKIPPED: not (failed or succeeded)},
        "one_failed": {SKIPPED: not failed},
        "one_done": {SKIPPED: not (succeeded or FAILED in parents)},
    }.get(rule, {})
    return {end for end, reached in ends.items() if reached and parents}


class Forecast:
    """Making one raises Race if the plan has a race. It errs on that side."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.states: dict[Task, dict[int, str]] = {}
        for task in plan.tasks:
            self.states[task] = {index: self._state(task, index) for index in self._indexes(task)}

    def _indexes(self, task: Task) -> range | list[int]:
        """A mapped task that ends before it has expanded has only the index -1."""
        if not task.expansion:
            return [-1]
        led = {-1 not in self.states[parent] for parent in task.parents if task.aligned(parent)}
        if len(led) > 1:
            raise Race
        if led == {True}:
            if any(not task.aligned(each) for each in self._blockers(task)):
                raise Race  # between its expanding and its end
        elif sources := task.expansion.sources:
            if task.rule in EAGER_RULES and (len(task.parents) > 1 or sources[0].expansion):
                raise Race  # Airflow fails a task whose rule is met before its length is known
            if self._end(task, -1):
                return [-1]
        return range(self._length(task.expansion)) or [-1]

    def _state(self, task: Task, index: int) -> str:
        if end := self._end(task, index):
            return end
        act, value = task.act(index), task.value(index)
        if act == "skip":
            return SKIPPED
        if act.startswith("fail") or (act == "flaky" and not task.retries):
            return FAILED
        if task.kind == "sensor" and not value:
            return SKIPPED if task.options["soft_fail"] else FAILED
        is_source = any(task in other.expansion.sources for other in self.plan.tasks if other.expansion)
        return FAILED if is_source and value is None and not task.own_expansion else SUCCESS

    def _end(self, task: Task, index: int) -> str | None:
        """The state that an instance gets without running, if it does."""
        ends = verdicts(task.rule, self._seen(task, index, task.parents))
        if task.role == "teardown":
            ends = verdicts("one_success", self._seen(task, index, [p for p in task.parents if p.role == "setup"]))
        elif task.rule != "always":
            ends |= verdicts("all_success", self._seen(task, index, self._setups(task)))
        if task.expansion:
            unexpanded = {self.states[source].get(-1) for source in task.expansion.sources} - {None}
            ends |= verdicts("all_success", unexpanded)
            if not ends and not self._length(task.expansion):
                ends.add(SKIPPED)
        if self._ruled_out(task, index):
            ends.add(SKIPPED)
            if task.rule == "always" or (task.rule in EAGER_RULES and len(task.parents) > 1):
                ends.add(RUN)
        if len(ends) > 1:
            raise Race
        return ends.pop() if ends else None

    def _seen(self, task: Task, index: int, others: list[Task]) -> set[str]:
        found: set[str] = set()
        for other in others:
            states = self.states[other]
            found |= {states[index]} if task.aligned(other) and index in states else set(states.values())
        return found

    def _setups(self, task: Task) -> list[Task]:
        """A setup is in force as far as its teardowns, if it has any."""
        found = []
        for setup in (each for each in task.ancestors if each.role == "setup"):
            teardowns = [child for child in self.plan.children(setup) if child.role == "teardown"]
            if not teardowns or any(task in teardown.ancestors for teardown in teardowns):
                found.append(setup)
        return found

    def _blockers(self, task: Task) -> list[Task]:
        """What can end a task, other than its parents."""
        failed_setups = [setup for setup in self._setups(task) if self.states[setup][-1] != SUCCESS]
        return failed_setups + [each for each in task.ancestors if self._skips(each, task, -1)]

    def _ruled_out(self, task: Task, index: int) -> bool:
        for other in task.ancestors:
            outside = other.expansion and not task.aligned(other)
            if outside and any(self._skips(other, task, each) for each in self.states[other]):
                raise Race  # one index decides for all
        return any(self._skips(other, task, index if task.aligned(other) else -1) for other in task.ancestors)

    def _skips(self, decider: Task, task: Task, index: int) -> bool:
        if self.states[decider].get(index) != SUCCESS:
            return False
        value, is_child = decider.value(index), decider in task.parents
        if decider.kind == "branch":
            chosen = [value] if isinstance(value, str) else value or []
            return is_child and not any(each.id in chosen for each in (task, *task.ancestors))
        if decider.kind == "circuit" and not value and task.role != "teardown":
            return is_child or decider.options["ignore_downstream_trigger_rules"]
        return False

    def _length(self, expansion: Expansion) -> int:
        lengths = [self._items(each) if isinstance(each, Task) else len(each) for each in expansion.inputs]
        return {"zip": min, "concat": sum}.get(expansion.form, prod)(lengths)

    def _items(self, source: Task) -> int:
        values = [source.value(index) for index, state in self.states[source].items() if state == SUCCESS]
        return sum(value is not None for value in values) if source.expansion else sum(map(len, values))
