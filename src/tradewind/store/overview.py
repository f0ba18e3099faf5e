"""What the list of DAGs shows beside the DAGs themselves."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from sqlalchemy import ColumnElement, Executable, bindparam, false, func, or_, select

from tradewind.model.states import RunState, TaskState
from tradewind.store.browse import LAST_RUN_STATE
from tradewind.store.database import Db
from tradewind.store.tables import dag, file, label, run, task

_EVER = datetime.min.replace(tzinfo=UTC)
_DATES = select(run.c.date).where(run.c.dag_id == dag.c.dag_id).order_by(run.c.date.desc())
_STARTS = select(dag.c.dag_id, _DATES.offset(bindparam("newer")).limit(1).scalar_subquery()).where(
    dag.c.dag_id.in_(bindparam("dag_ids", expanding=True))
)


class Brief(NamedTuple):
    pk: int
    dag_id: str
    run_id: str
    state: RunState
    start_date: datetime | None
    end_date: datetime | None

    @property
    def seconds(self) -> float:
        return max(0, (self.end_date - self.start_date).total_seconds()) if self.start_date and self.end_date else 0


def _listed(allowed: Collection[str] | None) -> ColumnElement[bool]:
    own = dag.c.present & ~dag.c.is_subdag
    return own if allowed is None else own & dag.c.dag_id.in_(list(allowed))


def census(db: Db, allowed: Collection[str] | None) -> Counter[str]:
    """How many DAGs there are in `all`, how many are `active` and `paused`, and how many last runs have each state."""
    each = select(dag.c.paused, LAST_RUN_STATE.label("state")).where(_listed(allowed)).subquery()
    counts: Counter[str] = Counter()
    for paused, state, number in db.execute(select(each, func.count()).group_by(*each.c)):
        counts.update({"all": number, "paused" if paused else "active": number, state: number})
    return counts


def labels(db: Db, allowed: Collection[str] | None) -> tuple[list[str], list[str]]:
    """The tags and the owners that are in use."""
    query = select(label.c.kind, label.c.name).where(label.c.dag_id == dag.c.dag_id, _listed(allowed)).distinct()
    rows = db.execute(query).all()
    tags, owners = ([name for kind, name in rows if kind == wanted] for wanted in ("tags", "owners"))
    return sorted(tags, key=str.casefold), sorted(owners, key=str.casefold)


def recent_runs(db: Db, dag_ids: Collection[str], limit: int) -> dict[str, list[Brief]]:
    """Each DAG's last runs, oldest first. Asked for in one query, MySQL would walk each DAG's whole history."""
    found: dict[str, list[Brief]] = defaultdict(list)
    starts = db.execute(_STARTS, {"dag_ids": list(dag_ids), "newer": limit - 1}).all()
    parameters: dict[str, object] = {}
    for number, (dag_id, date) in enumerate(starts):
        parameters |= {f"dag{number}": dag_id, f"date{number}": date or _EVER}
    for row in db.execute(_runs_since(len(starts)), parameters):
        found[row.dag_id].append(Brief(*row))
        del found[row.dag_id][:-limit]  # several may have the earliest date
    return found


@cache  # building a statement takes longer than running it
def _runs_since(dags: int) -> Executable:
    ranges = ((run.c.dag_id == bindparam(f"dag{n}")) & (run.c.date >= bindparam(f"date{n}")) for n in range(dags))
    return select(*run.c[Brief._fields]).where(or_(false(), *ranges)).order_by(run.c.date, run.c.pk)


def culprits(db: Db, run_pks: Collection[int]) -> dict[int, tuple[str, int]]:
    """For each run in which tasks failed, one of them and how many there are."""
    query = select(task.c.run, func.min(task.c.task_id), func.count(task.c.task_id.distinct()))
    query = query.where(task.c.run.in_(run_pks), task.c.state == TaskState.FAILED).group_by(task.c.run)
    return {pk: (task_id, number) for pk, task_id, number in db.execute(query)}


def load_errors(db: Db) -> int:
    return db.execute(select(func.count()).where(file.c.error.is_not(None))).scalar() or 0
