"""Playing the steps of a scenario on an orchestrator. It needs no library, as Airflow's interpreter imports it."""

import ast
import json
import re
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from pathlib import Path

SCENARIOS = Path(__file__).parent / "scenarios"
RECORDED = Path(__file__).parent / "recorded"

# Scenarios are set in 2024. Any other time comes from the clock, and in a run id it may have a random suffix.
_NOW = re.compile(r"(?!2024)\d{4}-\d\d-\d\d[T ][\d:.]+\+00:00(_[A-Za-z0-9]{8})?")


def _rounds(path):
    return ast.literal_eval(ast.parse(path.read_text()).body[-1].value)


ROUNDS = {path.stem: _rounds(path) for path in sorted(SCENARIOS.glob("*.py")) if path.stem != "kit"}


def environment(version, notes):
    return {
        "SCENARIO_AIRFLOW": version,
        "SCENARIO_NOTES": str(notes),
        "AIRFLOW__CORE__DAG_DISCOVERY_SAFE_MODE": "False",
    }


class Player(ABC):
    def __init__(self, notes):
        self.notes = notes

    @abstractmethod
    def set_paused(self, dag_id, paused): ...

    @abstractmethod
    def set_pool(self, name, slots): ...

    @abstractmethod
    def trigger(self, dag_id, date): ...

    @abstractmethod
    def mark(self, dag_id, date, task_id, state): ...

    @abstractmethod
    def clear(self, dag_id, date, task_id, map_index, *, upstream, downstream, only_failed): ...

    @abstractmethod
    def dags(self):
        """Whether each DAG is paused, by its id."""

    @abstractmethod
    def runs(self, dag_id):
        """In the order of their making: each run, its task instances, and its XComs (task id, index, key, value)."""

    def play(self, scenario, step):
        match step.split():
            case ["pool", slots]:
                self.set_pool(scenario, int(slots))
            case ["pause" | "unpause" as verb, name]:
                self.set_paused(f"{scenario}.{name}", verb == "pause")
            case ["trigger", name, day]:
                self.trigger(f"{scenario}.{name}", _date(day))
            case ["mark", name, day, task_id, state]:
                self.mark(f"{scenario}.{name}", _date(day), task_id, state)
            case ["clear", name, day, *words]:
                flags = {"upstream": "upstream" in words, "downstream": "downstream" in words}
                target = next((word for word in words if word not in (*flags, "failed")), "")
                task_id, _, index = target.partition(":")
                map_index = int(index) if index else None
                self.clear(
                    f"{scenario}.{name}", _date(day), task_id or None, map_index, only_failed="failed" in words, **flags
                )
            case _:
                raise ValueError(f"Scenario {scenario} has the step {step!r}. The README lists those that there are.")

    def outcome(self, scenario):
        """All that is compared, with one fact to a key."""
        facts = {}
        for dag_id, paused in sorted(self.dags().items()):
            owner, _, name = dag_id.partition(".")
            if owner != scenario:
                continue
            facts[name] = "paused" if paused else "unpaused"
            for number, run in enumerate(self.runs(dag_id), 1):
                facts |= _facts(f"{name} #{number}", *run)
            if (notes := self.notes / dag_id).exists():
                lines = enumerate(notes.read_text().splitlines(), 1)
                facts |= {f"{name} note {number}": json.loads(line) for number, line in lines}
        return json.loads(_NOW.sub("NOW", json.dumps(facts)))


def _facts(name, run, tasks, xcoms):
    def label(task_id, index):
        return f"{name} {task_id}" if index < 0 else f"{name} {task_id}[{index}]"

    dates = (run.logical_date, run.data_interval_start, run.data_interval_end)
    facts = {
        name: f"{run.run_id} {_word(run.state)}, cleared {run.clear_number}",
        f"{name} dates": [date and date.astimezone(UTC).isoformat() for date in dates],
    }
    for task in sorted(tasks, key=lambda task: (task.task_id, task.map_index)):
        facts[label(task.task_id, task.map_index)] = f"{_word(task.state)}, try {task.try_number}, max {task.max_tries}"
    for task_id, index, key, value in sorted(xcoms):
        if not key.startswith(("skipmixin_key", "_link_", "pipeline_")):  # Airflow's own bookkeeping
            facts[f"{label(task_id, index)} {key}"] = value
    return facts


def _word(state):
    return getattr(state, "value", state) or "none"


def _date(day):
    return datetime(2024, 1, int(day), tzinfo=UTC)
