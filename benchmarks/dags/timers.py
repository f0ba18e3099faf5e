from datetime import UTC, datetime

from airflow.providers.standard.triggers.temporal import DateTimeTrigger
from airflow.sdk import DAG, BaseOperator
from stamps import SIZE, stamp


class WaitForTime(BaseOperator):
    def execute(self, context):
        stamp(self.task_id, "waiting")
        moment = datetime.fromtimestamp(context["dag_run"].conf["until"], UTC)
        self.defer(trigger=DateTimeTrigger(moment), method_name="resume")

    def resume(self, context, event):
        stamp(self.task_id)


with DAG("timers"):
    for n in range(SIZE):
        WaitForTime(task_id=str(n))
