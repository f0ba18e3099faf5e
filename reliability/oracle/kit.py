"""What the random DAGs' tasks do. It is copied beside their files."""

from collections.abc import Mapping, Sequence

from airflow.exceptions import AirflowFailException, AirflowSkipException

try:
    from airflow.sdk import BaseOperator, PokeReturnValue, get_current_context
except ImportError:
    from airflow.models import BaseOperator
    from airflow.operators.python import get_current_context
    from airflow.sensors.base import PokeReturnValue


def plain(value):
    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(each) for each in value]
    return value


def work(script, got=(), a=None, b=None):
    """Store all that the task was given, then do as its script says for its map index."""
    ti = get_current_context()["ti"]
    pulls = [{key: ti.map_index if each == "own" else each for key, each in pull.items()} for pull in script["pulls"]]
    ti.xcom_push("seen", plain({"got": got, "items": [a, b], "pulled": [ti.xcom_pull(**pull) for pull in pulls]}))
    act, value = script["steps"][ti.map_index % len(script["steps"])]
    if act == "skip":
        raise AirflowSkipException(act)
    if act == "fail for good":
        raise AirflowFailException(act)
    if act == "fail" or (act == "flaky" and ti.try_number == 1):
        ti.xcom_push(f"failed_{ti.try_number}", True)
        raise ValueError(act)
    return value


def poke(script, got=(), a=None):
    value = work(script, got, a)
    return PokeReturnValue(bool(value), xcom_value=value)


def wrap(item):
    return {"a": [item]}


class Work(BaseOperator):
    template_fields = ("got", "a", "b")

    def __init__(self, script, got=(), a=None, b=None, **arguments):
        super().__init__(**arguments)
        self.script, self.got, self.a, self.b = script, got, a, b

    def execute(self, context):
        return work(self.script, self.got, self.a, self.b)
