from datetime import UTC, datetime

import pytest

SOURCE = """
    from airflow.models import BaseOperatorLink, XCom
    from airflow.utils.log.secrets_masker import mask_secret
    def link(name, get_link):
        return type("Link", (BaseOperatorLink,), {"name": name, "get_link": get_link})()
    def from_xcom(key):
        return lambda self, operator, *, ti_key: XCom.get_value(ti_key=ti_key, key=key)
    class Job(BaseOperator):
        operator_extra_links = (
            link("<b>Job</b>", from_xcom("job")),
            link("Result", from_xcom("return_value")),
            link("Old", lambda self, operator, dttm: f"https://jobs.test/{dttm.year}?key=hunter2-hunter2"),
            link("Script", lambda self, operator, *, ti_key: "javascript:alert(1)"),
            link("Broken", lambda self, operator, *, ti_key: 1 / 0),
        )
        def execute(self, context):
            mask_secret("hunter2-hunter2")
            context["ti"].xcom_push("job", f"https://jobs.test/try{context['ti'].try_number}")
            assert context["ti"].try_number == 2
            return "https://jobs.test/result"
    with DAG("linked", schedule=None):
        Job(task_id="job", retries=1, retry_delay=0)
"""


@pytest.fixture(scope="module")
def task_path(server):
    server.site.dag("linked", SOURCE)
    server.site.start()
    run = server.site.run("linked", run_id="one", logical_date=datetime(2024, 5, 1, tzinfo=UTC))
    assert run.state == "success"
    return "dags/linked/dagRuns/one/taskInstances/job"


def test_both_apis_give_the_links_that_are_safe_to_show(server, task_path):
    links = {
        "<b>Job</b>": "https://jobs.test/try2",
        "Result": "https://jobs.test/result",
        "Old": "https://jobs.test/2024?key=***",
        "Script": None,
        "Broken": None,
    }
    assert server.get(f"/api/v1/{task_path}/links").json() == links
    assert server.get(f"/api/v2/{task_path}/links").json() == {"extra_links": links, "total_entries": 5}


def test_a_failed_try_keeps_its_own_links(server, task_path):
    links = server.get(f"/api/v2/{task_path}/links?try_number=1").json()["extra_links"]
    assert (links["<b>Job</b>"], links["Result"]) == ("https://jobs.test/try1", None)
    assert server.get(f"/api/v2/{task_path}/links?try_number=3").status_code == 404


def test_the_tasks_page_shows_the_links_of_the_chosen_try(server, task_path):
    page = server.get("/dags/linked/runs/one/tasks/job?try_number=1").text
    assert 'href="https://jobs.test/try1"' in page and "&lt;b&gt;Job" in page
    assert "jobs.test/try2" not in page and "javascript:" not in page
