"""Where the parts of a graph go, from left to right, in pixels.

Graphviz holds the interpreter's lock and can take minutes, so it runs in a child process with a time limit. It
interprets the text of labels, so it is given only numbers and sizes.
"""

import subprocess
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from tradewind.model.errors import UserError

TIME_LIMIT = 20  # seconds
TITLE_HEIGHT = 22  # the room at the top of a group

_POINTS = 72  # to an inch
_RANK_GAP = 56
_MOST_ROUTED = 400  # links; steering more of them around boxes takes longer than all the rest
_HURRY = "splines=none nslimit=1 nslimit1=1 mclimit=0.2"
_CHILD = "import sys, pygraphviz as g; g.AGraph(string=sys.stdin.read()).draw(sys.stdout.buffer, sys.argv[1], 'dot')"
_children = threading.Semaphore(2)


class TooComplexError(UserError):
    pass


class Box(NamedTuple):
    id: str
    width: int
    height: int
    group: str | None = None


class Group(NamedTuple):
    """A frame around the boxes and groups that name it. One that holds no box gets no place."""

    id: str
    title_width: int
    group: str | None = None


class Link(NamedTuple):
    source: str
    target: str
    label_width: int = 0


class Rect(NamedTuple):
    x: int
    y: int
    width: int
    height: int


class Route(NamedTuple):
    path: str  # for an SVG path, from the middle of the source's right side to the middle of the target's left
    label: tuple[int, int] | None  # its centre


class Layout(NamedTuple):
    width: int
    height: int
    boxes: dict[str, Rect]
    groups: dict[str, Rect]  # the outer before the inner
    routes: list[Route]  # one for each link, in order


def arrange(boxes: Sequence[Box], links: Sequence[Link], groups: Sequence[Group] = ()) -> Layout:
    """The result is shared between callers, and must not be changed."""
    found = _arranged(tuple(boxes), tuple(links), tuple(groups))
    if isinstance(found, str):
        raise TooComplexError(found)
    return found


def graphviz(source: str, kind: str) -> bytes:
    """A graph in the DOT language, laid out and written in one of Graphviz's formats."""
    command = [sys.executable, "-P", "-c", _CHILD, kind]
    try:
        with _children:
            done = subprocess.run(command, input=source.encode(), capture_output=True, timeout=TIME_LIMIT, check=False)
    except subprocess.TimeoutExpired:
        raise TooComplexError(f"The graph could not be laid out within {TIME_LIMIT} seconds.") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2] or f"status {done.returncode}"
        raise TooComplexError(f"Graphviz could not draw the graph ({cause}).")
    return done.stdout


@lru_cache(maxsize=64)
def _arranged(boxes: tuple[Box, ...], links: tuple[Link, ...], groups: tuple[Group, ...]) -> Layout | str:
    """A failure is remembered too, or each refresh of a page would spend the time limit again."""
    try:
        drawn = msgspec.json.decode(graphviz("\n".join(_source(boxes, links, groups)), "json0"))
    except TooComplexError as error:
        return str(error)
    *_, width, height = _numbers(drawn["bb"])
    objects = {each["name"]: each for each in drawn.get("objects", ())}
    placed, frames = {}, {}
    for number, box in enumerate(boxes):
        x, y = _numbers(objects[f"n{number}"]["pos"])
        placed[box.id] = Rect(x - box.width // 2, height - y - box.height // 2, box.width, box.height)
    for number, group in enumerate(groups):
        if corners := objects[f"cluster{number}"].get("bb"):
            left, bottom, right, top = _numbers(corners)
            frames[group.id] = Rect(left, height - top, right - left, top - bottom)
    seats = _in_given_order(boxes, links, placed)
    placed = {box.id: placed[seats[box.id]] for box in boxes}
    edges = {links[int(each["id"])]: each for each in drawn.get("edges", ())}
    routes = []
    for link in links:
        edge = edges[Link(seats[link.source], seats[link.target], link.label_width)]
        routes.append(_route(edge, placed[link.source], placed[link.target], link, height))
    return Layout(width, height, placed, dict(sorted(frames.items(), key=lambda item: -item[1].width)), routes)


def _in_given_order(boxes: Sequence[Box], links: Sequence[Link], placed: dict[str, Rect]) -> dict[str, str]:
    """Whose place each box takes, so that boxes with the same links read downwards. Graphviz often reverses them."""
    neighbours, twins = defaultdict(set), defaultdict(list)
    for link in links:
        neighbours[link.source].add(link._replace(source=""))
        neighbours[link.target].add(link._replace(target=""))
    for box in boxes:
        twins[box._replace(id=""), frozenset(neighbours[box.id])].append(box.id)
    seats: dict[str, str] = {}
    for ids in twins.values():
        seats.update(zip(ids, sorted(ids, key=lambda each: placed[each].y), strict=True))
    return seats


def _source(boxes: Sequence[Box], links: Sequence[Link], groups: Sequence[Group]) -> Iterator[str]:
    members: defaultdict[str | None, list[tuple[int, Box | Group]]] = defaultdict(list)
    everything: list[Box | Group] = [*groups, *boxes]
    for number, member in enumerate(everything):
        members[member.group].append((number, member))

    def inside(group: str | None) -> Iterator[str]:
        for number, member in members[group]:
            if isinstance(member, Box):
                width, height = member.width / _POINTS, member.height / _POINTS
                yield f"n{number - len(groups)} [width={width:.3f} height={height:.3f}]"
            else:
                yield f"subgraph cluster{number} {{ margin=14 label={_room(member.title_width, TITLE_HEIGHT)}"
                yield from inside(member.id)
                yield "}"

    routed = len(links) <= _MOST_ROUTED
    yield f"digraph {{ rankdir=LR newrank=true nodesep=0.2 ranksep={_RANK_GAP / _POINTS:.3f} {'' if routed else _HURRY}"
    yield 'node [shape=box fixedsize=true label=""] edge [dir=none]'
    yield "edge [tailport=e headport=w]" if routed else ""
    yield from inside(None)
    numbers = {box.id: number for number, box in enumerate(boxes)}
    for number, link in enumerate(links):
        label = f"label={_room(link.label_width, 18)}" if link.label_width else ""
        yield f"n{numbers[link.source]} -> n{numbers[link.target]} [id={number} {label}]"
    yield "}"


def _room(width: int, height: int) -> str:
    return f'<<table border="0" fixedsize="true" width="{width}" height="{height}"><tr><td></td></tr></table>>'


def _route(edge: dict[str, Any], source: Rect, target: Rect, link: Link, height: int) -> Route:
    x1, y1, x2, y2 = source.x + source.width, source.y + source.height // 2, target.x, target.y + target.height // 2
    middle = (x1 + x2) // 2
    if "pos" not in edge or (0 < x2 - x1 < 3 * _RANK_GAP and not link.label_width):  # no box can be in the way
        label = (middle, (y1 + y2) // 2) if link.label_width else None
        return Route(f"M{x1},{y1}C{middle},{y1} {middle},{y2} {x2},{y2}", label)
    bends = " ".join(f"{x},{height - y}" for x, y in map(_numbers, edge["pos"].split()[1:-1]))
    x, y = _numbers(edge.get("lp", "0,0"))
    return Route(f"M{x1},{y1}C{bends} {x2},{y2}", (x, height - y) if link.label_width else None)


def _numbers(text: str) -> list[int]:
    return [round(float(part)) for part in text.split(",")]
