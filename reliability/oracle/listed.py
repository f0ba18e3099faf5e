"""Telling the differences that docs/airflow.md lists from those that it does not."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from reliability.oracle.cases import Case
from reliability.oracle.outcome import Facts
from reliability.oracle.plans import Task


def _follows_in_group(task: Task) -> bool:
    return any(task.aligned(parent) for parent in task.parents)


def _chosen_from_outside(task: Task) -> bool:
    """Whether it has its instances from the start, and an unmapped branch or short circuit may rule it out."""
    above = (each for each in task.ancestors if not each.expansion)
    decided = any(each.kind == "circuit" or (each.kind == "branch" and each in task.parents) for each in above)
    return bool(task.expansion and not task.expansion.sources and decided)


# By dialect: what Airflow does wrong, and which tasks it may do that to.
LISTED: dict[int, dict[str, Callable[[Task], bool]]] = {
    2: {
        "in a mapped group, a task that needs one success is skipped at every index": lambda task: (
            task.rule in ("none_failed_min_one_success", "none_failed_or_skipped") and _follows_in_group(task)
        ),
        "in a mapped group, a rule such as one_success looks at every index": lambda task: (
            task.rule.startswith("one_") and _follows_in_group(task)
        ),
        "a mapped task with none_failed_or_skipped never starts": lambda task: (
            task.rule == "none_failed_or_skipped" and task.own_expansion is not None
        ),
        "a task mapped over a literal runs though it was ruled out": _chosen_from_outside,
    },
    3: {},
}
ROWS = "a mapped task that never ran has one instance on one side, and one for each index on the other"


@dataclass
class Verdict:
    reasons: list[str]
    unexplained: list[str]  # keys of facts

    @property
    def summary(self) -> str:
        return f"listed: {'; '.join(self.reasons)}" if self.reasons else "the same"


def judge(case: Case, airflow: Facts, tradewind: Facts) -> Verdict:
    """A listed difference excuses its task and those after it, if Tradewind gives them the states forecast."""
    forecast, reasons = case.forecast, []
    listed = LISTED[forecast.plan.dialect]
    differing = {key for key in airflow | tradewind if _text(airflow, key) != _text(tradewind, key)}
    for task in forecast.plan.tasks:
        if not (own := _about(differing, [task])):
            continue
        ends = {side[key] for side in (airflow, tradewind) for key in _about(set(side), [task]) if key.count(" ") == 1}
        if task.expansion and ends in ({"skipped, try 0"}, {"upstream_failed, try 0"}):
            reasons.append(ROWS)
            differing -= own
        elif reason := next((reason for reason, applies in listed.items() if applies(task)), None):
            affected = [each for each in forecast.plan.tasks if each is task or task in each.ancestors]
            if all(_states(tradewind, each) == forecast.states[each] for each in affected):
                reasons.append(reason)
                differing -= {"run", *_about(differing, affected)}
    # Two failures to give an answer are no agreement.
    if airflow["run"].startswith("no answer") or tradewind["run"].startswith("no answer"):
        differing = {"run"}
    return Verdict(sorted(set(reasons)), sorted(differing))


def _text(facts: Facts, key: str) -> str | None:
    """As JSON, in which 1 is not true."""
    return json.dumps(facts[key], sort_keys=True) if key in facts else None


def _about(keys: set[str], tasks: list[Task]) -> set[str]:
    return {key for key in keys if key.split()[0] in {task.id for task in tasks}}


def _states(facts: Facts, task: Task) -> dict[int, str]:
    return {int(key.split()[1]): facts[key].split(",")[0] for key in _about(set(facts), [task]) if key.count(" ") == 1}
