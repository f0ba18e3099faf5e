from tradewind.model.states import TaskState
from tradewind.service import tasks

TRIGGERS = """
import asyncio
from airflow.triggers.base import BaseTrigger, TriggerEvent
class Until(BaseTrigger):
    def __init__(self, name):
        super().__init__()
        self.name = name
    def serialize(self):
        return f"{__name__}.Until", {"name": self.name}
    async def run(self):
        note("watched", self.name)
        if self.name == "exit":
            os._exit(3)
        if self.name == "block":
            wait_for("block")
        while not (NOTES / self.name).exists():
            await asyncio.sleep(0.01)
        yield TriggerEvent({"name": self.name})
    async def on_kill(self):
        await asyncio.sleep(0.05)
        note("killed", self.name)
class Wait(BaseOperator):
    def __init__(self, patience=None, **arguments):
        super().__init__(**arguments)
        self.patience = patience
    def execute(self, context):
        note("executed", self.task_id)
        self.defer(trigger=Until(self.task_id), method_name="resume", kwargs={"mark": "!"}, timeout=self.patience)
    def resume(self, context, event, mark):
        return event["name"] + mark
"""


def test_a_deferred_task_holds_no_slot_and_resumes_after_a_restart(site):
    site.configure(core__parallelism=1)
    site.dag("d", TRIGGERS + 'with DAG("d", schedule=None): Wait(task_id="go", priority_weight=2), py("other")')
    scheduler = site.start()
    run = site.trigger("d")
    site.wait(lambda: site.notes("watched") and site.states(run) == {"go": "deferred", "other": "success"})
    scheduler.kill()
    site.start()
    site.signal("go")
    assert site.finished(run).state == "success"
    assert (site.xcom(run, "go"), site.tasks(run)["go"].try_number, site.notes("executed")) == ("go!", 1, ["go"])


def test_a_trigger_that_exits_fails_only_its_own_task(site):
    source = """
with DAG("d", schedule=None):
    Wait(task_id="go")
    py("a", lambda: wait_for("watched")) >> Wait(task_id="exit")
"""
    site.dag("d", TRIGGERS + source)
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.states(run)["exit"] == "failed")
    site.signal("go")
    assert site.states(site.finished(run)) == {"go": "success", "a": "success", "exit": "failed"}
    assert "The trigger crashed" in site.tasks(run)["exit"].error


def test_a_trigger_that_blocks_holds_up_no_task_and_no_other_files_triggers(site):
    site.dag("d", TRIGGERS + 'with DAG("d", schedule=None): Wait(task_id="block")')
    site.dag("other", TRIGGERS + 'with DAG("other", schedule=None): py("a") >> Wait(task_id="go")')
    site.signal("go")
    site.start()
    blocked = site.trigger("d")
    site.wait(lambda: site.notes("watched"))
    assert site.run("other").state == "success"
    site.signal("block")
    assert site.finished(blocked).state == "success"


def test_a_deferral_times_out_even_if_its_trigger_blocks(site):
    site.dag("d", TRIGGERS + 'with DAG("d", schedule=None): Wait(task_id="block", patience=timedelta(seconds=0.5))')
    site.start()
    task = site.tasks(site.run("d"))["block"]
    assert task.state == "failed"
    assert "Trigger timeout" in task.error


def test_on_kill_runs_to_its_end_for_a_task_that_is_stopped_before_its_trigger_has_begun(site):
    # The open file makes each job evaluate the DAG file for itself, and the trigger's is held up.
    source = """
held = open(__file__)
if (NOTES / "executed").exists():
    wait_for("marked")
with DAG("d", schedule=None): Wait(task_id="go")
"""
    site.dag("d", TRIGGERS + source)
    site.start()
    run = site.trigger("d")
    site.wait(lambda: site.states(run).get("go") == "deferred")
    site.do(tasks.mark, run, "go", None, TaskState.FAILED)
    site.finished(run)
    site.signal("marked")
    assert site.wait(lambda: site.notes("killed")) == ["go"]
