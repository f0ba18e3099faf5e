"""A DAG's code by version, what changed between two versions, and the files that do not load."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Annotated, NamedTuple

from fastapi import Depends, Query, Response
from markupsafe import Markup

from tradewind.model.access import READ
from tradewind.model.spec import TaskSpec
from tradewind.service import lookup, sources
from tradewind.store import dags, versions
from tradewind.store.database import Db
from tradewind.web.guard import Caller, needs
from tradewind.web.pages import frames
from tradewind.web.pages.kit import DAG, RUN, Paging, page_router, render
from tradewind.web.pages.markup import highlight
from tradewind.web.pages.narrowing import cut, matches
from tradewind.web.permitted import require_source

router = page_router()

Number = Annotated[int | None, Query(ge=0, lt=2**31)]

_OFFERED = 100  # versions
_CONTEXT = 4  # lines around a change


class Line(NamedTuple):
    kind: str  # same, added or removed
    old: int | None
    new: int | None
    html: Markup


@router.get(DAG + "/code")
@router.get(RUN + "/code")
def code(
    caller: Annotated[Caller, needs(READ, "DAGs", "DAG Code")],
    dag_id: str,
    run_id: str | None = None,
    version: Number = None,
    against: Number = None,
) -> Response:
    with caller.store.read() as db:
        frame = frames.find(caller, db, dag_id, run_id)
        shown = lookup.version(db, dag_id, version or frame.version)
        text = _source(caller, db, dag_id, shown.number)
        other = lookup.version(db, dag_id, against) if against else None
        old_text = _source(caller, db, dag_id, other.number) if other else ""
        history = versions.history(db, dag_id, _OFFERED)
    history |= {each.number: each.created_at for each in (shown, other) if each}
    facts = {"frame": frame, "shown": shown, "other": other, "history": history, "text": text}
    if other:
        changes = _task_changes(other.tasks, shown.tasks)
        return render(caller, "code.html", **facts, hunks=list(_hunks(old_text, text)), changes=changes)
    return render(caller, "code.html", **facts, lines=highlight(text, "python"))


@router.get("/errors")
def load_errors(
    caller: Annotated[Caller, needs(READ, "ImportError")], paging: Annotated[Paging, Depends()], q: str = ""
) -> Response:
    with caller.store.read() as db:
        failures = sources.load_errors(db, caller.dags(READ))
    found = [each for each in failures if matches(q, each.path, each.message)]
    shown = cut(found, paging)
    folder = f"{caller.store.settings.dags_folder}/"
    return render(caller, "load_errors.html", failures=shown, total=len(found), paging=paging, folder=folder)


def _source(caller: Caller, db: Db, dag_id: str, number: int) -> str:
    require_source(caller, db, dag_id, number)
    return dags.source_at(db, dag_id, number) or ""


def _hunks(old_text: str, new_text: str) -> Iterator[list[Line]]:
    """Each side is highlighted whole, as a line's colours depend on those before it."""
    old, new = highlight(old_text, "python"), highlight(new_text, "python")
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(_CONTEXT):
        lines = []
        for change, old_from, old_to, new_from, new_to in group:
            before, after = range(old_from, old_to), range(new_from, new_to)
            if change == "equal":
                lines += [Line("same", i + 1, j + 1, new[j]) for i, j in zip(before, after, strict=True)]
            else:
                lines += [Line("removed", i + 1, None, old[i]) for i in before]
                lines += [Line("added", None, j + 1, new[j]) for j in after]
        yield lines


def _task_changes(old: dict[str, TaskSpec], new: dict[str, TaskSpec]) -> dict[str, list[str]]:
    """A file that builds its tasks from other data changes these with no change to its own text."""
    return {
        "Tasks added": [name for name in new if name not in old],
        "Tasks removed": [name for name in old if name not in new],
        "Other parents": [name for name in new if name in old and old[name].upstream != new[name].upstream],
    }
