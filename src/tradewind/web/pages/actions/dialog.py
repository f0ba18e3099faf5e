"""An action is one function, which works out an `Effect`. The preview shows that, and confirming carries it out.

Each action has three addresses: its dialog, `/preview` and `/confirm`. All take any number of targets.
"""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec
from fastapi import Depends, Request, Response
from starlette.datastructures import ImmutableMultiDict

from tradewind.model import naming
from tradewind.model.access import CREATE, DELETE, EDIT, READ
from tradewind.model.errors import ConflictError, UserError
from tradewind.model.records import UNMAPPED, Run, TaskInstance
from tradewind.service import lookup
from tradewind.service import runs as run_service
from tradewind.store.database import Db
from tradewind.web.guard import Caller, needs
from tradewind.web.pages.kit import done, page_router, render

router = page_router("/actions")

Choice = TypeVar("Choice", bound=str)
Fields = ImmutableMultiDict[str, str]


class Target(NamedTuple):
    """A DAG, a run, a task or a group: as much of this as is given."""

    dag_id: str
    run_id: str = ""
    task_id: str | None = None
    map_index: int | None = None
    group_id: str | None = None


class Line(NamedTuple):
    """One thing that an action touches."""

    heading: str
    name: str | datetime
    state: str | None = None
    fate: str = ""


@dataclass
class Effect:
    summary: str  # of what will happen
    outcome: str = ""  # said once it has
    apply: Callable[[], object] | None = None  # None if there is nothing to do. It may return where to go next.
    lines: list[Line] = field(default_factory=list)
    pinned: list[Any] = field(default_factory=list)  # refuse if these are no longer what they were in the preview
    warning: str = ""
    run: Run | None = None  # one to describe in words
    deleted: list[Run] = field(default_factory=list)  # whose logs go, once the change is committed

    @property
    def digest(self) -> str:
        return str(naming.number(repr(sorted(self.pinned)))) if self.pinned else ""


class Work(ExitStack):
    """One request to an action: its fields, its targets and its transaction."""

    def __init__(self, caller: Caller, fields: Fields, permission: tuple[str, str], *, writes: bool = False) -> None:
        super().__init__()
        self.caller, self.fields, self._writes = caller, fields, writes
        try:
            self.targets = [msgspec.json.decode(each, type=Target) for each in dict.fromkeys(fields.getlist("target"))]
        except msgspec.DecodeError as error:
            raise UserError(f"A target is not valid: {error}. Reload the page and try again.") from None
        if not self.targets:
            raise UserError("Nothing is selected. Select some rows first.")
        self.dag_ids = list(dict.fromkeys(each.dag_id for each in self.targets))
        for dag_id in self.dag_ids:
            caller.require(*permission, dag_id)
            if permission[0] != CREATE and permission[1] != "DAGs":  # the dialog shows their states and notes
                caller.require(READ, permission[1], dag_id)

    @cached_property
    def db(self) -> Db:
        """Begun at its first use, so that a timetable can be asked before any lock is held."""
        store = self.caller.store
        return self.enter_context(store.write() if self._writes else store.read())

    def text(self, name: str) -> str:
        return self.fields.get(name, "").strip()

    def flag(self, name: str) -> bool:
        return bool(self.text(name))

    def choice(self, name: str, choices: Iterable[Choice]) -> Choice:
        allowed = {str(each): each for each in choices}
        if self.text(name) not in allowed:
            raise UserError(f"The {name} cannot be {self.text(name)!r}. Choose from {', '.join(allowed)}.")
        return allowed[self.text(name)]

    def runs(self) -> list[Run]:
        return [lookup.run(self.db, *key) for key in dict.fromkeys(each[:2] for each in self.targets)]

    def record(self, event: str, run: Run, /, **facts: Any) -> None:
        self.caller.record(self.db, event, dag_id=run.dag_id, run_id=run.run_id, **facts)


Planner = Callable[[Work], Effect]


async def _fields(request: Request) -> Fields:
    """Browsers send each line break as two characters."""
    given = [*request.query_params.multi_items(), *(await request.form()).multi_items()]
    return Fields([(name, value.replace("\r\n", "\n")) for name, value in given if isinstance(value, str)])


def action(
    path: str, verb: str, resource: str, facts: Callable[[Work], dict[str, Any]] = lambda _: {}
) -> Callable[[Planner], Planner]:
    """`facts` are for the dialog, whose template has the action's path."""
    rule = needs(DELETE if (verb, resource) == (DELETE, "DAGs") else EDIT, "DAGs")  # `Work` checks each target
    permission = (verb, resource)

    def register(plan: Planner) -> Planner:
        @router.api_route(f"/{path}", methods=["GET", "POST"])
        def dialog(caller: Annotated[Caller, rule], fields: Annotated[Fields, Depends(_fields)]) -> Response:
            with Work(caller, fields, permission) as work:
                return render(caller, f"actions/{path.replace('/', '_')}.html", path=path, work=work, **facts(work))

        @router.post(f"/{path}/preview")
        def preview(caller: Annotated[Caller, rule], fields: Annotated[Fields, Depends(_fields)]) -> Response:
            with Work(caller, fields, permission) as work:
                try:
                    effect = plan(work)
                except UserError as error:  # as a form is, half of the time that it is being filled in
                    effect = Effect("", warning=str(error))
            return render(caller, "actions/preview.html", effect=effect)

        @router.post(f"/{path}/confirm")
        def confirm(caller: Annotated[Caller, rule], fields: Annotated[Fields, Depends(_fields)]) -> Response:
            return carry_out(Work(caller, fields, permission, writes=True), plan)

        return plan

    return register


def carry_out(work: Work, plan: Planner) -> Response:
    with work:
        effect = plan(work)
        if effect.digest != work.text("previewed"):
            raise ConflictError("What this would touch has changed since the preview. Look at it again.")
        if effect.apply is None:
            raise ConflictError(effect.summary)
        destination = effect.apply()
    run_service.remove_logs(work.caller.store.settings, effect.deleted)
    return done(effect.outcome, destination if isinstance(destination, str) else None)


def instance_line(run: Run, instance: TaskInstance, fate: str = "") -> Line:
    index = "" if instance.map_index == UNMAPPED else f" [{instance.map_index}]"
    return Line(f"{run.dag_id} · {run.run_id}", instance.task_id + index, instance.state, fate)


def names(lines: Iterable[Line]) -> list[tuple[str, str | datetime]]:
    """Without their states, which change all the time in a run that is active."""
    return [(each.heading, each.name) for each in lines]


def run_line(run: Run, fate: str = "") -> Line:
    return Line(run.dag_id, run.run_id, run.state, fate)
