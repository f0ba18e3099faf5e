"""The DAG file that the soak and the faults run. Each try writes its beginning and its end in a ledger of its own."""

import fcntl
import os
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

from airflow import DAG, Dataset
from airflow.decorators import task
from airflow.operators.bash import BashOperator
from airflow.operators.python import get_current_context
from airflow.sensors.base import BaseSensorOperator
from airflow.triggers.temporal import TimeDeltaTrigger

RETRIES = {"retries": 1000, "retry_delay": timedelta(milliseconds=100), "execution_timeout": timedelta(minutes=10)}
TOTALS = Dataset("totals")


@contextmanager
def recorded(context, *, begins=True, ends=True):
    """The lock is the kernel's, so it is held for exactly as long as the process that took it lives."""
    ti = context["ti"]
    name = f"{ti.dag_id} {ti.run_id} {ti.task_id} {ti.map_index}"
    with open(os.environ["LEDGER"], "ab", buffering=0) as ledger:  # noqa: PTH123

        def write(event):
            ledger.write(f"{event} {name} {ti.try_number}\n".encode())

        try:
            fcntl.lockf(ledger, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, int.from_bytes(blake2b(name.encode()).digest()[:7]))
        except BlockingIOError:
            write("overlap")
        if begins:
            write("begin")
        yield ti
        if ends:
            write("end")


def called_back(context):
    with open(os.environ["LEDGER"], "a") as ledger:  # noqa: PTH123
        ledger.write(f"callback load {context['run_id']} - -1 0\n")


class Recorded(BashOperator):
    def execute(self, context):
        with recorded(context):
            return super().execute(context)


class Defers(BaseSensorOperator):
    def execute(self, context):
        with recorded(context, ends=False):
            self.defer(trigger=TimeDeltaTrigger(timedelta(milliseconds=200)), method_name="resume")

    def resume(self, context, event):
        with recorded(context, begins=False):
            pass


class Reschedules(BaseSensorOperator):
    def poke(self, context):
        again = context["task_reschedule_count"] > 0
        with recorded(context, begins=not again, ends=again):
            return again


with DAG("load", schedule=None, default_args=RETRIES, max_active_tasks=32, on_success_callback=called_back):

    @task
    def items():
        with recorded(context := get_current_context()):
            return list(range(context["dag_run"].conf["width"]))

    @task
    def double(item):
        with recorded(context := get_current_context()):
            time.sleep(context["dag_run"].conf["pause"] * (item % 4))
            print("Doubling", item)
            return 2 * item

    @task
    def fails_once():
        with recorded(get_current_context()) as ti:
            ti.xcom_push("try", ti.try_number)
            if ti.try_number == 1:
                raise RuntimeError("As planned")

    @task(outlets=[TOTALS])
    def total(doubled):
        with recorded(get_current_context()) as ti:
            return [sum(doubled), ti.xcom_pull("fails_once", key="try")]

    others = [
        fails_once(),
        Recorded(task_id="bash", bash_command="echo {{ run_id }}; sleep {{ dag_run.conf.pause }}"),
        Defers(task_id="defers", execution_timeout=None),  # stored as a time of day, which a clock can step past
        Reschedules(task_id="reschedules", mode="reschedule", poke_interval=0.1),
    ]
    others >> total(double.expand(item=items()))


@task
def note():
    with recorded(get_current_context()):
        pass


with DAG("consumer", schedule=[TOTALS], start_date=datetime(2024, 1, 1), default_args=RETRIES):
    note()

FIRST_TICK = datetime.fromtimestamp(int(os.environ["FIRST_TICK"]), UTC)
with DAG("ticks", schedule=timedelta(seconds=5), start_date=FIRST_TICK, catchup=True, default_args=RETRIES):
    note()
