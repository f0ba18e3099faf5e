import json

import nbformat
import psutil
import pytest

from tests.site import Site
from tradewind.model.states import TaskState
from tradewind.service import tasks

pytestmark = pytest.mark.xdist_group("notebooks")

CELL = """\
import os, time
print("Got", repr(text), 10 // divisor)
if note:
    with open(note, "w") as file:
        print(os.getpid(), file=file)
    time.sleep(600)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebooks")
    with Site(folder / "home", IPYTHONDIR=str(folder), JUPYTER_DATA_DIR=str(folder)) as site:
        defaults = nbformat.v4.new_code_cell("text, divisor, note = '', 1, None", metadata={"tags": ["parameters"]})
        kernel = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python"}}
        notebook = nbformat.v4.new_notebook(cells=[defaults, nbformat.v4.new_code_cell(CELL)], metadata=kernel)
        nbformat.write(notebook, site.home / "in.ipynb")
        site.dag(
            "d",
            """
            from airflow.operators.papermill_operator import PapermillOperator

            def notebook(**parameters):
                paths = {"input_nb": f"{NOTES.parent}/in.ipynb", "output_nb": f"{NOTES}/{{{{ dag.dag_id }}}}.ipynb"}
                return PapermillOperator(task_id="run", parameters=parameters, log_output=True, **paths)

            with DAG("good", schedule=None):
                saved = notebook(text='"{{ run_id }}"', divisor=2).output
                py("after", lambda saved: [saved.url, "papermill" in sys.modules], op_args=[saved])
            with DAG("bad", schedule=None):
                notebook(divisor=0)
            with DAG("slow", schedule=None):
                notebook(note=str(NOTES / "kernel"))
            """,
        )
        site.start()
        yield site


def last_output(site, name):
    return json.loads((site.home / "notes" / f"{name}.ipynb").read_text())["cells"][-1]["outputs"][0]


def test_a_notebook_runs_with_its_parameters(site):
    run = site.run("good", run_id="one")
    assert last_output(site, "good")["text"] == ["Got '\"one\"' 5\n"]
    assert "Got '\"one\"' 5" in site.log(run, "run")
    assert site.xcom(run, "after") == [str(site.home / "notes" / "good.ipynb"), True]


def test_a_failing_cell_fails_the_task_and_is_saved(site):
    run = site.run("bad")
    assert run.state == "failed"
    assert last_output(site, "bad")["ename"] == "ZeroDivisionError"


def test_stopping_the_task_ends_the_kernel(site):
    run = site.trigger("slow")
    kernel = psutil.Process(int(site.wait(lambda: site.notes("kernel"))[0]))
    site.do(tasks.mark, run, "run", None, TaskState.FAILED)
    site.wait(lambda: not kernel.is_running())
    site.wait(lambda: "Ended in failed" in site.log(run, "run"))
