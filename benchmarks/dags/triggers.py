from airflow.sdk import DAG, BaseOperator
from gate import GateTrigger
from stamps import SIZE, stamp


class WaitAtGate(BaseOperator):
    def execute(self, context):
        stamp(self.task_id, "waiting")
        self.defer(trigger=GateTrigger(), method_name="resume")

    def resume(self, context, event):
        stamp(self.task_id)


with DAG("triggers"):
    for n in range(SIZE):
        WaitAtGate(task_id=str(n))
