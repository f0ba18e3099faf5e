"""The graph of a DAG. The server draws its structure, and the page colours that with a run's states."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Response

from tradewind.model.access import READ
from tradewind.model.records import Run
from tradewind.model.spec import DagSpec
from tradewind.service import layout, lookup, structure
from tradewind.service.layout import Box, Group, Layout, Link
from tradewind.service.structure import Edge, Node
from tradewind.store import progress, runs, versions
from tradewind.store.database import Db
from tradewind.web.guard import Caller
from tradewind.web.pages import frames
from tradewind.web.pages.grid import Reader
from tradewind.web.pages.kit import DAG, RUN, json_reply, page_router, render

router = page_router()

_MOST_UNFOLDED = 40  # nodes; the groups of a larger graph begin folded
_LETTER = 7  # pixels
_LONGEST_LABEL = 28  # letters
_BOX_HEIGHT = 46
_BOX_PADDING = 62  # for the glyph of its state, and the button that unfolds it
_FEWEST_JOINED = 4


class _Subject:
    """The DAG in the version that a run used, with the SubDAGs that the caller may see and their runs."""

    def __init__(self, caller: Caller, db: Db, dag_id: str, run_id: str | None) -> None:
        self._caller, self._db = caller, db
        self.run = frames.latest_run(db, dag_id) if run_id is None else lookup.run(db, dag_id, run_id)
        self.version = lookup.version(db, dag_id, (self.run.version or None) if self.run and run_id else None)
        self._runs: dict[str, Run | None] = {dag_id: self.run}
        self._numbers = [self.version.number]
        self.nodes, self.edges = structure.graph(self.version.spec, self._subdag)

    def _subdag(self, dag_id: str) -> DagSpec | None:
        latest = versions.latest(self._db, dag_id)
        if latest is None or not self._caller.may(READ, "DAGs", dag_id):
            return None
        run = self._runs[dag_id] = self.run and runs.clashing(self._db, dag_id, self.run.run_id, None)
        self._numbers.append((run and run.version) or latest)
        return lookup.version(self._db, dag_id, self._numbers[-1]).spec

    def states(self) -> dict[str, Any]:
        found = {name: progress.tallies(self._db, [run.pk])[run.pk] for name, run in self._runs.items() if run}
        tasks = {node.key: tally for node in self.nodes if (tally := found.get(node.dag_id, {}).get(node.id))}
        tallies = structure.with_groups(self.nodes, tasks)
        return {
            "run": self.run and self.run.run_id,
            "structure": str(self._numbers),
            "nodes": {key: structure.ranked(tally) for key, tally in tallies.items()},
        }


@router.get(DAG + "/graph")
@router.get(RUN + "/graph")
def graph(
    caller: Reader,
    dag_id: str,
    run_id: str | None = None,
    task: str = "",
    groups: Literal["open", "folded", ""] = "",
    toggle: Annotated[list[str] | None, Query()] = None,
) -> Response:
    """`toggle` names the groups that are the other way from what `groups` says."""
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id, run_id)
        subject = _Subject(caller, db, dag_id, run_id)
        states = subject.states()
    parents = {node.key: node.parent for node in subject.nodes}
    holders = set(filter(None, parents.values()))
    unfolded = groups == "open" if groups else len(parents) <= _MOST_UNFOLDED
    opened = (holders if unfolded else set()) ^ holders.intersection(toggle or ())
    around = parents.get(task)
    while around:
        opened.add(around)
        around = parents[around]
    nodes, edges = structure.fold(subject.nodes, subject.edges, lambda node: node.key in opened)
    try:
        (placed, edges), problem = _place(nodes, edges, opened), None
    except layout.TooComplexError as error:
        placed, problem = None, str(error)
    return render(
        caller,
        "graph.html",
        frame=frame,
        run=subject.run,
        nodes={node.key: node for node in nodes},
        edges=edges,
        holders=holders,
        placed=placed,
        problem=problem,
        short=_short,
        facts={
            "states": states,
            "parents": parents,
            "toggled": sorted(holders - opened if unfolded else opened),
        },
    )


@router.get(DAG + "/graph/states")
@router.get(RUN + "/graph/states")
def graph_states(caller: Reader, dag_id: str, run_id: str | None = None) -> Response:
    with caller.store.read() as db:
        return json_reply(_Subject(caller, db, dag_id, run_id).states())


def _place(nodes: Sequence[Node], edges: Sequence[Edge], opened: set[str]) -> tuple[Layout, list[Edge]]:
    """Boxes have one width, so that they line up in columns."""
    width = _BOX_PADDING + max([13 * _LETTER, *(_width(node.label) for node in nodes if node.key not in opened)])
    boxes = [Box(node.key, width, _BOX_HEIGHT, node.parent) for node in nodes if node.key not in opened]
    groups = [Group(node.key, _width(node.label) + _BOX_PADDING, node.parent) for node in nodes if node.key in opened]
    joints, edges = _joined(edges)
    links = [Link(source, target, _width(label) + 16 if label else 0) for source, target, label in edges]
    return layout.arrange(boxes + [Box(joint, 6, 6) for joint in joints], links, groups), edges


def _joined(edges: Sequence[Edge]) -> tuple[list[str], list[Edge]]:
    """Where many nodes all follow many others, the edges meet in a joint: their sum is drawn, not their product."""
    sources, followers = defaultdict(list), defaultdict(list)
    for edge in edges:
        if not edge.label:
            sources[edge.target].append(edge.source)
    for target, before in sources.items():
        followers[tuple(sorted(before))].append(target)
    joints: list[str] = []
    kept = [edge for edge in edges if edge.label]
    for shared, targets in followers.items():
        if min(len(shared), len(targets)) > 1 and max(len(shared), len(targets)) >= _FEWEST_JOINED:
            joints.append(joint := f"#{len(joints)}")
            kept += [Edge(source, joint) for source in shared] + [Edge(joint, target) for target in targets]
        else:
            kept += [Edge(source, target) for source in shared for target in targets]
    return joints, kept


def _short(label: str) -> str:
    """Cut in the middle, because generated names differ at the end."""
    half = _LONGEST_LABEL // 2
    return label if len(label) <= _LONGEST_LABEL else f"{label[:half]}…{label[1 - half :]}"


def _width(label: str) -> int:
    return _LETTER * len(_short(label))
