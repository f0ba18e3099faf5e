"""A DAG's graph as text, in the DOT language or as a picture, for `dags show` and `dags test`."""

import sys
from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from tradewind.cli import options, site
from tradewind.cli.output import note
from tradewind.model.records import TaskInstance
from tradewind.service import layout, lookup, structure
from tradewind.service.structure import Edge, Node
from tradewind.store.database import Store

Command = TypeVar("Command", bound=Callable[..., Any])
States = Mapping[str, list[tuple[str, int]]]  # for each task, its instances by state, the most urgent first

_PICTURES = ("svg", "png", "pdf")
_SOURCES = ("dot", "gv")
_FILLS = {"success": "#d3f0df", "failed": "#fbd5d8", "upstream_failed": "#fde6c8", "skipped": "#f6dcef"}
_STYLE = """\
  graph [rankdir=LR newrank=true pad=0.3 fontname=Helvetica fontsize=11 labeljust=l style=rounded color="#c5c9d3"]
  node [shape=box style="rounded,filled" fillcolor="#f6f7f9" color="#9aa0ae" fontname=Helvetica fontsize=11]
  edge [color="#7d8494" arrowsize=0.7 fontname=Helvetica fontsize=10]"""


def _check_format(_context: click.Context, _option: click.Parameter, path: Path | None) -> Path | None:
    if path and _format(path) not in _PICTURES + _SOURCES:
        raise click.UsageError(f"{path} does not say which format to write. End its name in .svg, .png, .pdf or .dot.")
    return path


def save_option(*names: str) -> Callable[[Command], Command]:
    return click.option(
        *names, type=options.FILE, callback=_check_format, help="Write a .svg, .png, .pdf or .dot file."
    )


@click.command(cls=options.Command)
@click.argument("dag_id")
@save_option("-s", "--save")
@click.option("--imgcat", is_flag=True, help="Show a picture in a terminal that has iTerm2's inline images.")
@click.option("-o", "--output", type=click.Choice(["text", "dot"]), help="Default: text on a terminal, else dot.")
@options.subdir
def show(dag_id: str, save: Path | None, imgcat: bool, output: str | None, subdir: Path | None) -> None:
    """Print a DAG's graph, or save it as a picture."""
    if sum(map(bool, (save, imgcat, output))) > 1:
        raise click.UsageError("Give only one of --save, --imgcat and --output.")
    with site.dags_in(subdir) as store:
        draw(store, dag_id, save=save, imgcat=imgcat, output=output)


def draw(
    store: Store,
    dag_id: str,
    instances: Iterable[TaskInstance] = (),
    *,
    save: Path | None,
    imgcat: bool,
    output: str | None = None,
) -> None:
    """Each task is labelled with the states of its `instances`."""
    with store.read() as db:
        record = lookup.dag(db, dag_id)
        nodes, edges = structure.graph(record.spec, lambda child: lookup.dag(db, child).spec)
    if record.broken or not record.present:
        note(f"{record.path} no longer gives DAG {dag_id!r}, so this is how it was last seen.")
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for each in instances:
        tallies[each.task_id][each.state] += 1
    states = {key: structure.ranked(tally) for key, tally in tallies.items()}
    source = "".join(f"{line}\n" for line in _dot(dag_id, nodes, edges, states))
    if save:
        save.write_bytes(layout.graphviz(source, _format(save)) if _format(save) in _PICTURES else source.encode())
        click.echo(f"File {save} saved")
    elif imgcat:
        click.echo(f"\033]1337;File=inline=1:{b64encode(layout.graphviz(source, 'png')).decode()}\a")
    elif output == "text" or (output is None and sys.stdout.isatty()):
        click.echo("\n".join([dag_id, *_text(nodes, edges, states)]))
    else:
        click.echo(source, nl=False)


def _format(path: Path) -> str:
    return path.suffix.lower().removeprefix(".")


def _text(nodes: Sequence[Node], edges: Sequence[Edge], states: States) -> Iterator[str]:
    children = defaultdict(list)
    for source, target, label in edges:
        children[source].append(f"{target} ({label})" if label else target)
    for node in nodes:
        line = (
            "  " * (node.depth + 1)
            + _name(node, states)
            + (click.style(f" {node.task.operator}", dim=True) if node.task else "/")
        )
        yield f"{line} -> {', '.join(children[node.key])}" if node.key in children else line


def _dot(dag_id: str, nodes: Sequence[Node], edges: Sequence[Edge], states: States) -> Iterator[str]:
    members = defaultdict(list)
    for node in nodes:
        members[node.parent].append(node)

    def inside(parent: str | None) -> Iterator[str]:
        for node in members[parent]:
            indent, label = "  " * (node.depth + 1), f"label={_quoted(_name(node, states))}"
            if node.key in members:
                yield f"{indent}subgraph {_quoted('cluster_' + node.key)} {{ {label}"
                yield from inside(node.key)
                yield indent + "}"
            else:
                fill = _FILLS.get(states[node.key][0][0]) if node.key in states else None
                yield f"{indent}{_quoted(node.key)} [{label}{f' fillcolor={_quoted(fill)}' if fill else ''}]"

    yield f"digraph {_quoted(dag_id)} {{"
    yield _STYLE
    yield from inside(None)
    for source, target, label in edges:
        yield f"  {_quoted(source)} -> {_quoted(target)}" + (f" [label={_quoted(label)}]" if label else "")
    yield "}"


def _name(node: Node, states: States) -> str:
    name = f"{node.label} [ ]" if node.mapped else node.label
    said = [f"{number} {state}" if node.mapped else state for state, number in states.get(node.key, ())]
    return f"{name}: {', '.join(said)}" if said else name


def _quoted(text: str) -> str:
    """Graphviz reads escapes and entities in a label."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
