"""The grid of runs by tasks. The page gets its cells as data, and draws only the rows that are in view."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Annotated, Any, Literal

from fastapi import Depends, Response

from tradewind.model.access import READ
from tradewind.model.records import Run
from tradewind.model.requests import FindRuns
from tradewind.model.states import RunState, RunType
from tradewind.service import lookup, structure
from tradewind.store import progress, runs
from tradewind.store.database import Db
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames
from tradewind.web.pages.kit import DAG, json_reply, local, moment, page_router, render, zone

router = page_router()

Reader = Annotated[Caller, needs(READ, "DAGs", "DAG Runs", "Task Instances")]

_COLUMNS = 50
_FEWEST_COLUMNS = 10
_MOST_CELLS = 50_000  # unless more columns are asked for
_CODES: dict[str, int] = {state: code for code, state in enumerate(structure.URGENCY)}


@dataclass
class Choice:
    """Which runs are shown."""

    state: RunState | Literal[""] = ""
    run_type: RunType | Literal[""] = ""
    until: str = ""
    limit: int | Literal[""] = ""


@router.get(DAG)
def grid(caller: Reader, dag_id: str, choice: Annotated[Choice, Depends()], run: str = "") -> Response:
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id, None)
        cells = _cells(caller, db, dag_id, choice)
        if run and not choice.until and all(column["id"] != run for column in cells["runs"]):
            choice.until = lookup.run(db, dag_id, run).date.isoformat()
            cells = _cells(caller, db, dag_id, choice)
    return render(caller, "grid.html", frame=frame, cells=cells, choice=choice)


@router.get(DAG + "/cells")
def grid_cells(caller: Reader, dag_id: str, choice: Annotated[Choice, Depends()]) -> Response:
    with caller.store.read() as db:
        return json_reply(_cells(caller, db, dag_id, choice))


def _cells(caller: Caller, db: Db, dag_id: str, choice: Choice) -> dict[str, Any]:
    latest = lookup.version(db, dag_id, None)
    usual = max(_FEWEST_COLUMNS, min(_COLUMNS, _MOST_CELLS // (len(latest.tasks) or 1)))
    limit = max(1, min(choice.limit or usual, 5 * _COLUMNS))
    wanted = FindRuns(
        dag_id,
        states=(choice.state,) if choice.state else None,
        run_types=(choice.run_type,) if choice.run_type else None,
        latest=moment(caller, choice.until) if choice.until else None,
        limit=limit + 1,
    )
    found = runs.find(db, wanted)
    shown = found[:limit]
    tallies = progress.tallies(db, [run.pk for run in shown])
    older = sorted({run.version for run in shown if tallies[run.pk].keys() - latest.tasks.keys()}, reverse=True)
    nodes = structure.tree(latest.spec, *(lookup.version(db, dag_id, number).spec for number in older))
    return {
        "dag": dag_id,
        "until": choice.until,
        "older": found[limit].date.isoformat() if found[limit:] else None,
        "states": structure.URGENCY,
        "rows": [
            {
                "id": node.id,
                "label": node.label,
                "depth": node.depth,
                "group": not node.task,
                "mapped": node.mapped,
                "gone": bool(node.task) and node.id not in latest.tasks,
            }
            for node in nodes
        ],
        "runs": [_column(run, nodes, tallies[run.pk], zone(caller)) for run in reversed(shown)],
    }


def _column(
    run: Run, nodes: list[structure.Node], tasks: dict[str, structure.Tally], viewer_zone: tzinfo
) -> dict[str, Any]:
    tallies = structure.with_groups(nodes, tasks)
    return {
        "id": run.run_id,
        "state": run.state,
        "type": run.run_type,
        "version": run.version,
        "date": f"{local(run.date, viewer_zone):%Y-%m-%d %H:%M}",
        "start": run.start_date and run.start_date.isoformat(),
        "end": run.end_date and run.end_date.isoformat(),
        "noted": bool(run.note),
        "cells": [_cell(node, tallies.get(node.id)) for node in nodes],
    }


def _cell(node: structure.Node, tally: structure.Tally | None) -> int | list[tuple[int, int]] | None:
    """The code of a state or, where a cell can stand for several instances, each code with its count."""
    if not tally:
        return None
    if node.task and not node.mapped and len(tally) == 1:
        return _CODES[next(iter(tally))]
    return [(_CODES[state], number) for state, number in structure.ranked(tally)]
