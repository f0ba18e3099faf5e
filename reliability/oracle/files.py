"""A plan as a DAG file."""

from itertools import groupby
from textwrap import indent
from typing import Any

from reliability.oracle.plans import Expansion, Group, Plan, Task

IMPORTS = {
    2: """\
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.operators.bash import BashOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.python import PythonOperator
""",
    3: """\
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task, task_group
""",
}
HEAD = """\
from datetime import datetime, timedelta

{imports}from kit import Work, poke, work, wrap

with DAG(
    {dag_id!r},
    schedule=None,
    start_date=datetime(2024, 1, 1),
    default_args={{"retry_delay": timedelta(0)}},
    params={{"size": 3}},
    render_template_as_native_obj={native},
) as dag:
    t = dag.get_task
"""
DECORATORS = {"task": "task", "branch": "task.branch", "circuit": "task.short_circuit", "sensor": "task.sensor"}
COMMANDS = {
    "return": "echo {{ ds }} {{ params.size }} {{ ti.task_id }} {{ ti.map_index }}",
    "flaky": "echo try {{ ti.try_number }}; test {{ ti.try_number }} -gt 1",
    "fail": "echo lost; exit 1",
    "fail for good": "no-such-command",
    "skip": "exit 99",
}
PULLS: dict[str, dict[str, Any]] = {
    "pull": {},
    "key": {"key": "seen"},
    "first index": {"map_indexes": 0},
    "own index": {"map_indexes": "own"},
}


def source(plan: Plan, dag_id: str) -> str:
    lines = []
    for group, members in groupby(plan.tasks, lambda task: task.group):
        tasks = list(members)
        lines += _group(group, tasks) if group else [line for task in tasks for line in _task(task)]
    head = HEAD.format(imports=IMPORTS[plan.dialect], dag_id=dag_id, native=plan.native)
    return head + indent("\n".join(lines), "    ") + "\n"


def _group(group: Group, tasks: list[Task]) -> list[str]:
    call = _expand(group.expansion) if group.expansion else "(0)"
    return [
        "@task_group",
        f"def {group.name}(a):",
        *(f"    {line}" for task in tasks for line in _task(task)),
        f"{group.name}{call}",
        *(f"t({parent.id!r}) >> dag.task_group.get_child_by_label({group.name!r})" for parent in group.parents),
    ]


def _task(task: Task) -> list[str]:
    lines = [_operator(task)]
    # A group wires its own roots, and an XCom that is passed wires itself.
    wired = task.own_expansion.sources if task.own_expansion else []
    parents = [each for each in task.parents if each not in wired and (not task.group or each.group is task.group)]
    if parents:
        lines.append(f"[{', '.join(f't({each.id!r})' for each in parents)}] >> t({task.id!r})")
    if task.role:
        lines.append(f"t({task.id!r}).as_{task.role}({_arguments(task.options)})")
    return lines


def _operator(task: Task) -> str:
    options = {"task_id": task.name, **({} if task.role else task.options)}
    if task.retries:
        options["retries"] = task.retries
    if task.rule != "all_success" and task.role != "teardown":
        options["trigger_rule"] = task.rule
    if task.kind == "sensor":
        options |= {"timeout": 0, "poke_interval": 0}
    common, inputs = _arguments(options), _inputs(task)
    match task.kind, task.own_expansion:
        case "empty", _:
            return f"EmptyOperator({common})"
        case "bash", _:
            return f"BashOperator({common}, bash_command={_command(task)!r})"
        case "python", _:
            return f"PythonOperator({common}, python_callable=work, op_kwargs=dict({inputs}))"
        case "operator", None:
            return f"Work({common}, {inputs})"
        case "operator", expansion:
            return f"Work.partial({common}, {inputs}){_expand(expansion)}"
        case kind, None:
            return f"{DECORATORS[kind]}({common})({'poke' if kind == 'sensor' else 'work'})({inputs})"
        case _, expansion:
            return f"task({common})(work).partial({inputs}){_expand(expansion)}"


def _command(task: Task) -> str:
    cases = " ".join(f"{number}) {COMMANDS[act]};;" for number, act in enumerate(task.acts))
    return f"case {{{{ ti.map_index % {len(task.acts)} }}}} in {cases} esac"


def _inputs(task: Task) -> str:
    got = [_output(parent) for parent, way in task.reads if way == "output"]
    got += [repr(f"{{{{ ti.xcom_pull(task_ids={parent.id!r}) }}}}") for parent, way in task.reads if way == "template"]
    pulls = [{"task_ids": parent.id, **PULLS[way]} for parent, way in task.reads if way in PULLS]
    if listed := [parent.id for parent, way in task.reads if way == "list"]:
        pulls.append({"task_ids": listed})
    script = {"steps": [list(step) for step in zip(task.acts, task.values, strict=True)], "pulls": pulls}
    takes_item = task.group and not any(parent.group is task.group for parent in task.parents)
    return f"script={script!r}, got=[{', '.join(got)}]{', a=a' if takes_item else ''}"


def _expand(expansion: Expansion) -> str:
    first, *rest = (_output(each) if isinstance(each, Task) else repr(each) for each in expansion.inputs)
    match expansion.form:
        case "plain":
            return f".expand(a={first})"
        case "product":
            return f".expand(a={first}, b={rest[0]})"
        case "map":
            return f".expand(a={first}.map(wrap))"
        case "kwargs" if expansion.sources:
            return f".expand_kwargs({first}.map(wrap))"
        case "kwargs":
            return f".expand_kwargs(list(map(wrap, {first})))"
        case method:
            return f".expand(a={first}.{method}({rest[0]}))"


def _output(task: Task) -> str:
    return f"t({task.id!r}).output"


def _arguments(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())
