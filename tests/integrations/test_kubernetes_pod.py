"""KubernetesPodOperator on a real API server. The DAGs share one site, and run at once where they can."""

import json
import textwrap

import psutil
import pytest

from tests.site import Site
from tradewind.model.states import TaskState
from tradewind.service import tasks as task_service
from tradewind.store import dags

pytestmark = pytest.mark.xdist_group("kubernetes")

HEADER = """
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.secret import Secret
from kubernetes.client import models as k8s
def pod(task_id, script, image="any", **arguments):
    prelude = f"cd {NOTES}; wait_for() {{ until [ -e $1 ]; do sleep 0.05; done; }}; "
    arguments |= {"cmds": ["sh", "-c"], "arguments": [prelude + script]}
    return KubernetesPodOperator(task_id=task_id, image=image, **arguments)
"""


@pytest.fixture(scope="module")
def site(kubernetes, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("pods") / "home") as site:
        site.namespace = kubernetes.namespace()
        extra = {"kube_config_path": str(kubernetes.kubeconfig()), "extra__kubernetes__namespace": site.namespace}
        site.env["AIRFLOW_CONN_KUBERNETES_DEFAULT"] = json.dumps({"conn_type": "kubernetes", "extra": extra})
        site.configure(core__dags_are_paused_at_creation=False)
        (site.home / "config").mkdir()
        (site.home / "config/airflow_local_settings.py").write_text(
            "def pod_mutation_hook(pod):\n    pod.metadata.labels['team'] = 'data'\n"
        )
        for kind, field, name, data in (
            ("Secret", "stringData", "login", {"user": "ada", "PIN": "1815"}),
            ("ConfigMap", "data", "colours", {"SKY": "blue"}),
        ):
            kubernetes.create({"kind": kind, "metadata": {"name": name}, field: data}, site.namespace)
        site.pods = lambda run, task_id: kubernetes.pods(site.namespace, dag_id=run.dag_id, task_id=task_id)
        site.start()
        yield site


def start(site, dag_id, tasks):
    body = textwrap.indent(textwrap.dedent(tasks), "    ")
    site.dag(dag_id, f"{HEADER}with DAG({dag_id!r}, schedule=None):\n{body}")
    site.wait(lambda: site.errors() or site.read(dags.get, dag_id))
    assert not site.errors()
    return site.trigger(dag_id)


def logged(site, run, task_id, text):
    def found():
        try:
            return text in site.log(run, task_id)
        except (KeyError, FileNotFoundError):
            return False

    site.wait(found)


@pytest.fixture(scope="module")
def good(site):
    run = start(site, "good", """
        pod(
            "Full_Pod",
            'echo "$GREETING $USER_NAME $PIN $SKY $POD $API_TOKEN"; cat /etc/login/user /shared/init; '
            "printf 'caf\\\\303\\\\251 \\\\306\\\\n'; echo '[1, \\"é\\"]' > /airflow/xcom/return.json",
            env_vars={"GREETING": "hello {{ dag.dag_id }}", "API_TOKEN": "hunter2hunter2"},
            secrets=[
                Secret("env", "user_name", "login", "user"),
                Secret("env", None, "login"),
                Secret("volume", "/etc/login", "login"),
            ],
            configmaps=["colours"],
            pod_runtime_info_envs=[{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}],
            volumes=[k8s.V1Volume(name="shared", empty_dir=k8s.V1EmptyDirVolumeSource())],
            volume_mounts=[k8s.V1VolumeMount(name="shared", mount_path="/shared")],
            init_containers=[
                k8s.V1Container(
                    name="first",
                    image="any",
                    command=["sh", "-c", "echo ' prepared' | tee /shared/init"],
                    volume_mounts=[k8s.V1VolumeMount(name="shared", mount_path="/shared")],
                )
            ],
            init_container_logs=True,
            container_resources=k8s.V1ResourceRequirements(limits={"cpu": "{{ 1 + 1 }}"}),
            do_xcom_push=True,
            on_finish_action="keep_pod",
        )

        @task.kubernetes(image="any", do_xcom_push=True)
        def double(numbers):
            return [2 * each for each in numbers]

        double(task(lambda: [1, 2], task_id="numbers")())

        class Callback:
            def on_pod_completion(pod, **_):
                note("callback", pod.status.container_statuses[0].state.terminated.exit_code)

        @task.kubernetes_cmd(image="any", callbacks=Callback)
        def command(word):
            return ["echo", word, "{{ dag.dag_id }}"]

        command("so")

        given = task(lambda: {"WORD": "handed"}, task_id="variables")()
        pod("handed", "echo $WORD", env_vars=given)
    """)  # fmt: skip
    site.finished(run)
    assert set(site.states(run).values()) == {"success"}, [task.error for task in site.tasks(run).values()]
    return run


def test_a_pod_gets_its_variables_secrets_and_volumes_and_its_output_is_logged(site, good):
    log = site.log(good, "Full_Pod")
    for line in (
        "[first]  prepared",
        f"[base] hello good ada 1815 blue {site.namespace} ***",
        "[base] ada prepared",
        "café \ufffd",
    ):
        assert log.count(line) == 1, log
    assert "hunter2" not in log + site.tasks(good)["Full_Pod"].rendered


def test_another_tasks_output_can_be_the_variables(site, good):
    assert "[base] handed" in site.log(good, "handed")


def test_the_file_that_a_pod_leaves_is_its_xcom(site, good):
    assert site.xcom(good, "Full_Pod") == [1, "é"]
    assert site.xcom(good, "Full_Pod", "pod_name").startswith("full-pod-")


def test_a_kept_pod_is_marked_and_its_sidecar_ends(site, good):
    site.wait(lambda: site.pods(good, "Full_Pod")[0]["status"]["phase"] == "Succeeded")
    (pod,) = site.pods(good, "Full_Pod")
    assert pod["metadata"]["labels"].items() >= {"already_checked": "True", "team": "data"}.items()
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "2"}


def test_a_decorated_function_runs_in_a_pod_which_is_then_deleted(site, good):
    assert site.xcom(good, "double") == [2, 4]
    assert "[base] so good" in site.log(good, "command")
    assert site.notes("callback") == ["0"]
    site.wait(lambda: not site.pods(good, "double"))


@pytest.fixture(scope="module")
def bad(site):
    run = start(site, "bad", """
        pod("exits", "exit 3", on_finish_action="delete_succeeded_pod")
        pod("skips", "exit 99", skip_on_exit_code=99)
        pod("no_image", "", image="missing", startup_timeout_seconds=2, schedule_timeout_seconds=60)
        pod("no_node", "", node_selector={"gpu": "yes"}, schedule_timeout_seconds=1, deferrable=True)
        hoard = "python -c 'x = bytes([1]) * 80_000_000; import time; time.sleep(60)'"
        pod("greedy", hoard, container_resources={"limits": {"memory": "50Mi"}})
        pod("overdue", "wait_for never", deferrable=True, execution_timeout=timedelta(seconds=15))
        pod("refused", "", labels={"not valid": "x"})
        pod("no_json", "echo oops > /airflow/xcom/return.json", do_xcom_push=True)
    """)  # fmt: skip
    return site.finished(run)


@pytest.mark.parametrize(
    ("task_id", "cause"),
    [
        ("exits", "Container base exited with 3"),
        ("no_image", "did not start within 2 s (startup_timeout_seconds). Container base cannot start: ErrImagePull"),
        ("no_node", "got no node within 1 s (schedule_timeout_seconds). Unschedulable: 0/1 nodes"),
        ("greedy", "exited with 137: OOMKilled"),
        ("overdue", "Trigger timeout"),
        ("refused", 'Invalid value: "not valid"'),
        ("no_json", "has to hold JSON"),
    ],
)
def test_a_pod_that_fails_gives_its_cause(site, bad, task_id, cause):
    assert cause in site.tasks(bad)[task_id].error
    assert cause in site.log(bad, task_id)
    site.wait(lambda: len(site.pods(bad, task_id)) == (task_id == "exits"))


def test_an_exit_code_can_mean_skip(site, bad):
    assert site.states(bad)["skips"] == "skipped"


def test_the_try_after_a_lost_one_reattaches_to_its_pod(site):
    run = start(site, "lost", """
        tell_pid = lambda _: note("pid", os.getpid())
        pod("work", "echo >> started; wait_for found", retries=1, retry_delay=0, pre_execute=tell_pid)
    """)  # fmt: skip
    site.wait(lambda: site.notes("started"))
    psutil.Process(int(site.notes("pid")[0])).kill()
    site.wait(lambda: len(site.notes("pid")) == 2)
    site.signal("found")
    assert site.finished(run).state == "success"
    assert "Reattaching to pod work-" in site.log(run, "work", 2)
    assert len(site.notes("started")) == 1


def test_stopping_a_task_deletes_its_pod(site):
    run = start(site, "stopped", """
        pod("waits", "echo ready; wait_for never", on_finish_action="keep_pod")
        pod("defers", "wait_for never", deferrable=True)
    """)  # fmt: skip
    logged(site, run, "waits", "[base] ready")
    site.wait(lambda: site.states(run)["defers"] == "deferred")
    for task_id in ("waits", "defers"):
        site.do(task_service.mark, run, task_id, None, TaskState.FAILED)
    site.wait(lambda: not site.pods(run, "waits") and not site.pods(run, "defers"))


def test_logs_are_live_and_whole_across_a_restart_of_the_api_server(site, kubernetes):
    run = start(site, "outage", """
        script = "echo same; echo same; wait_for down; echo last; echo 7 > /airflow/xcom/return.json"
        pod("follows", script, do_xcom_push=True)
        pod("defers", script, do_xcom_push=True, deferrable=True, logging_interval=2)
    """)  # fmt: skip
    for task_id in ("follows", "defers"):
        logged(site, run, task_id, "[base] same")
    kubernetes.kill("kube-apiserver")
    site.signal("down")
    kubernetes.start_api_server()
    assert site.finished(run).state == "success"
    for task_id in ("follows", "defers"):
        lines = [line.partition("[base] ")[2] for line in site.log(run, task_id).splitlines() if "[base] " in line]
        assert (lines, site.xcom(run, task_id)) == (["same", "same", "last"], 7)
