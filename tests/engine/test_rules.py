"""Each verdict that Airflow's trigger rules gave."""

import csv
from itertools import count
from pathlib import Path

import pytest

from tests.engine.simulation import NOW, task
from tradewind.engine.engine import Engine
from tradewind.model.records import DagRecord, Run, TaskInstance
from tradewind.model.spec import Combined, DagSpec
from tradewind.model.states import RunState, TaskState, TriggerRule

OUTCOMES = {"run": "scheduled", "wait": "none", "skipped": "skipped", "upstream_failed": "upstream_failed"}


def rows(name):
    with (Path(__file__).parent.parent / "conformance" / name).open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def state_after(parents, rule, setups=0):
    """What becomes of a task whose parents are in these states. The first few of them are its setups."""
    ids = tuple(f"parent{number}" for number in range(len(parents)))
    child = task("child", *ids, trigger_rule=TriggerRule(rule), setups=ids[:setups], is_teardown=bool(setups))
    spec = DagSpec(dag_id="d", tasks=(*(task(each, is_setup=each in child.setups) for each in ids), child))
    instances = [
        TaskInstance(run=1, task_id=each, state=TaskState(state), launch=each if state == "running" else None)
        for each, state in zip((*ids, "child"), (*parents, "none"), strict=True)
    ]
    engine = Engine(NOW, 0, map(str, count()).__next__)
    engine.set_dag("d", DagRecord(spec=spec, path="d.py", version=0))
    engine.set_run(
        Run(pk=1, dag_id="d", run_id="r", state=RunState.RUNNING, run_after=NOW, queued_at=NOW), instances, 0
    )
    engine.decide()
    return instances[-1].state


@pytest.mark.parametrize("rule", TriggerRule)
def test_a_trigger_rule_gives_airflows_verdicts(rule):
    expected = {row["upstream"]: OUTCOMES[row["outcome"]] for row in rows("trigger_rules.tsv") if row["rule"] == rule}
    assert expected
    assert {parents: state_after(parents.split(","), rule) for parents in expected} == expected


def test_a_teardown_gives_airflows_verdicts():
    expected = {(row["setups"], row["work"]): OUTCOMES[row["outcome"]] for row in rows("teardown_rules.tsv")}
    found = {
        (setups, work): state_after([*setups.split(","), work], "all_done_setup_success", setups.count(",") + 1)
        for setups, work in expected
    }
    assert found == expected


def test_a_teardown_waits_for_work_in_its_scope_though_its_parent_has_ended_early(sim):
    rule = TriggerRule.ALL_DONE_SETUP_SUCCESS
    sim.dag(
        task("create", is_setup=True),
        task("slow", "create"),
        task("other"),
        task("last", "slow", "other", setups=("create",)),
        task("delete", "create", "last", trigger_rule=rule, is_teardown=True, setups=("create",), scope=("slow",)),
    )
    run = sim.trigger()
    sim.end("create")
    sim.end("other", "failed")
    assert sim.states(run)["last"] == "upstream_failed"
    assert sim.states(run)["delete"] == "none"
    sim.end("slow")
    assert sim.states(run)["delete"] == "running"


def test_a_mapped_task_is_skipped_if_one_of_its_sources_was_skipped_before_it_expanded(sim):
    both = Combined("sum", ("list", "mapped"))
    sim.dag(
        task("empty"),
        task("list"),
        task("mapped", "empty", expand="empty"),
        task("joined", "list", "mapped", expand=both, trigger_rule=TriggerRule.NONE_FAILED),
    )
    run = sim.trigger()
    sim.end("empty", map_length=0)
    sim.end("list", map_length=2)
    assert sim.states(run) == {"empty": "success", "list": "success", "mapped": "skipped", "joined": "skipped"}
