"""What a writer tells the scheduler: which part of its memory no longer matches the store."""

from msgspec import Struct


class _Notice(Struct, frozen=True, tag=True):
    pass


class DagChanged(_Notice, frozen=True):
    """Its spec, its pause switch or one of its backfills changed, or it was deleted."""

    dag_id: str


class RunChanged(_Notice, frozen=True):
    """The run or any of its task instances was created, changed or deleted."""

    pk: int


class AssetsArrived(_Notice, frozen=True):
    dag_id: str


class PoolsChanged(_Notice, frozen=True):
    pass


class ValueChanged(_Notice, frozen=True):
    name: str  # as given by `reads.value_name`


class RescanWanted(_Notice, frozen=True):
    """Look for changed DAG files now. With `everything`, evaluate the unchanged ones too."""

    everything: bool = False


Notice = DagChanged | RunChanged | AssetsArrived | PoolsChanged | ValueChanged | RescanWanted
