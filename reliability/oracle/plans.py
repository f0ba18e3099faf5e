"""Random DAGs as plain data: their shape, and what each task will do."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any

WAITING_RULES = ["all_done", "all_failed", "all_skipped", "none_failed", "none_failed_min_one_success", "none_skipped"]
EAGER_RULES = ["one_success", "one_failed", "one_done", "always"]  # may start a task while a parent is still running
OWN_RULES = {2: ["none_failed_or_skipped"], 3: ["all_done_min_one_success"]}

KINDS = {"task": 8, "operator": 3, "python": 2, "bash": 1, "empty": 1, "sensor": 1, "branch": 3, "circuit": 2}
WORKERS = ("task", "operator", "python")  # the kinds that return any value
ACTS = {"return": 14, "flaky": 1, "fail": 2, "fail for good": 1, "skip": 2}
LISTS = [[], [1], [1, 2], ["a", "b"], [0, None, "é"], [{"k": 1}, [2]]]
VALUES = [*LISTS, {"k": 1, "l": [2]}, {}, None, 0, 7, 1.5, True, False, "", "text"]
# How the inputs of a mapped task are combined, and how many there are.
FORMS = {"plain": 1, "map": 1, "kwargs": 1, "product": 2, "zip": 2, "concat": 2}


@dataclass
class Expansion:
    form: str
    inputs: list[Task | list[Any]]

    @property
    def sources(self) -> list[Task]:
        return [each for each in self.inputs if isinstance(each, Task)]


@dataclass(eq=False)
class Group:
    name: str
    parents: list[Task]
    expansion: Expansion | None


@dataclass(eq=False, repr=False)
class Task:
    name: str
    kind: str
    parents: list[Task]
    group: Group | None = None
    rule: str = "all_success"
    retries: int = 0
    acts: list[str] = field(default_factory=lambda: ["return"])  # these two go by map index, round and round
    values: list[Any] = field(default_factory=lambda: [None])
    reads: list[tuple[Task, str]] = field(default_factory=list)  # whose XCom, and in which way
    own_expansion: Expansion | None = None
    role: str | None = None  # setup or teardown
    options: dict[str, Any] = field(default_factory=dict)  # further arguments for its operator

    @property
    def id(self) -> str:
        return f"{self.group.name}.{self.name}" if self.group else self.name

    @property
    def expansion(self) -> Expansion | None:
        return self.own_expansion or (self.group and self.group.expansion)

    @cached_property
    def ancestors(self) -> set[Task]:
        return {each for parent in self.parents for each in (parent, *parent.ancestors)}

    def aligned(self, other: Task) -> bool:
        """Whether the two are in one mapped group."""
        return bool(self.group and self.group is other.group and self.group.expansion)

    def act(self, index: int) -> str:
        return self.acts[index % len(self.acts)]

    def value(self, index: int) -> Any:
        return self.values[index % len(self.values)]


class Plan:
    """Its tasks come after their parents."""

    def __init__(self, dialect: int, random: Random) -> None:
        self.dialect, self.random = dialect, random
        self.tasks: list[Task] = []
        self.native = self._chance(0.2)
        size = random.randint(4, 9)
        while len(self.tasks) < size:
            add = self._pick({self._add_task: 10, self._add_mapped: 3, self._add_group: 2, self._add_setup: 1})
            add()
        for setup in [task for task in self.tasks if task.role == "setup" and self._chance(0.8)]:
            self._add_teardown(setup)
        for task in self.tasks:
            if task.kind == "branch":
                task.values = [self._choice_of(task) for _ in task.values]

    def children(self, task: Task) -> list[Task]:
        return [each for each in self.tasks if task in each.parents]

    def _add_task(self) -> None:
        self._add(self._pick(KINDS), self._some(self.tasks, least=int(self._chance(0.85))))

    def _add_setup(self) -> None:
        setup = self._add("task", self._some(self.tasks, most=1), role="setup")
        self._add(self._pick(KINDS), _union([setup], self._some(self.tasks, most=1)))

    def _add_teardown(self, setup: Task) -> None:
        work = self._some([task for task in self.tasks if setup in task.ancestors], least=1)
        teardown = self._add("task", [setup, *work], role="teardown")
        teardown.options["on_failure_fail_dagrun"] = self._chance(0.3)
        if self.dialect == 3:  # where it waits for all the work since its setup
            scope = [task for task in self.tasks if setup in task.ancestors and task in teardown.ancestors]
            teardown.reads += [(task, "pull") for task in scope if task not in work]
        if self._chance(0.3):
            self._add("task", [teardown])

    def _add_mapped(self) -> None:
        expansion = self._expansion(self.random.choice(["plain", "plain", *FORMS]))
        parents = _union(expansion.sources, self._some(self.tasks, most=1))
        self._add(self.random.choice(["task", "operator"]), parents, own_expansion=expansion)

    def _add_group(self) -> None:
        expansion = self._expansion("plain") if self._chance(0.7) else None
        group = Group(f"g{len(self.tasks)}", self._some(self.tasks, most=1), expansion)
        sources = expansion.sources if expansion else []
        members: list[Task] = []
        for _ in range(self.random.randint(2, 3)):
            inner = self._some(members, least=int(self._chance(0.8)))
            members.append(self._add(self._pick(KINDS), inner or _union(group.parents, sources), group=group))

    def _expansion(self, form: str) -> Expansion:
        literals = form in ("plain", "kwargs", "product")
        return Expansion(
            form,
            [
                self.random.choice(LISTS) if literals and self._chance(0.35) else self._source()
                for _ in range(FORMS[form])
            ],
        )

    def _source(self) -> Task:
        """A task that returns a list, or is mapped. Airflow cannot expand over one that is in a mapped group."""
        workers = [task for task in self.tasks if task.kind in WORKERS and task.expansion is task.own_expansion]
        found = [task for task in workers if task.expansion or isinstance(task.value(0), list)]
        if found and self._chance(0.7):
            return self.random.choice(found)
        source = self._add("task", self._some(self.tasks, most=1))
        source.values = [self.random.choice([*LISTS, *LISTS[1:], None])]
        source.options.clear()  # they went with its old value
        return source

    def _add(self, kind: str, parents: list[Task], **fields: Any) -> Task:
        random, task = self.random, Task(f"t{len(self.tasks)}", kind, parents, **fields)
        count = 3 if task.expansion else 1
        if task.role == "teardown":
            task.rule = "all_done_setup_success"
        elif parents and not any(parent.role == "setup" for parent in parents) and self._chance(0.6):
            eager = [rule for rule in EAGER_RULES if rule != "always" or not task.expansion]  # Airflow refuses that
            task.rule = random.choice([*WAITING_RULES, "all_done", "none_failed", *eager, *OWN_RULES[self.dialect]])
        if kind != "empty":
            sure = not (parents or task.expansion) and self._chance(0.6)  # or too few of the tasks after it would run
            task.acts = ["return" if sure else self._pick(ACTS) for _ in range(count)]
            task.retries = int(self._chance(0.8 if "flaky" in task.acts else 0.15))
            task.values = [random.choice(VALUES) for _ in range(count)]
            if task.rule not in EAGER_RULES:
                task.reads = [(parent, self._way(task, parent)) for parent in parents if self._chance(0.7)]
        if kind == "circuit":
            task.options["ignore_downstream_trigger_rules"] = self._chance(0.5)
        elif kind == "sensor":
            task.options |= {"soft_fail": self._chance(0.5), "mode": random.choice(["poke", "reschedule"])}
        elif kind in WORKERS and not (task.expansion or task.role) and isinstance(task.value(0), dict):
            task.options["multiple_outputs"] = self._chance(0.7)
        self.tasks.append(task)
        return task

    def _way(self, task: Task, parent: Task) -> str:
        if task.aligned(parent):  # its other indexes may still be running
            return self.random.choice(["output", "own index"])
        if parent.expansion:
            return self.random.choice(["output", "output", "pull", "first index", "list"])
        return self.random.choice(["output", "output", "pull", "key", "list", "template"])

    def _choice_of(self, branch: Task) -> str | list[str] | None:
        chosen = [child.id for child in self._some(self.children(branch), least=int(self._chance(0.85)))]
        if len(chosen) > 1 or self._chance(0.3):
            return chosen
        return chosen[0] if chosen else None

    def _some(self, tasks: list[Task], least: int = 0, most: int = 3) -> list[Task]:
        return self.random.sample(tasks, min(len(tasks), self.random.randint(least, most)))

    def _pick(self, weights: dict[Any, int]) -> Any:
        return self.random.choices(list(weights), list(weights.values()))[0]

    def _chance(self, probability: float) -> bool:
        return self.random.random() < probability


def _union(first: list[Task], second: list[Task]) -> list[Task]:
    return list(dict.fromkeys(first + second))
