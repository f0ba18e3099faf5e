"""What only KubernetesExecutor has to do."""

import pytest

from tests.executors.clusters import Kubernetes
from tradewind.executors.kubernetes import KubernetesExecutor
from tradewind.model.errors import UserError
from tradewind.model.states import TaskState
from tradewind.service import tasks as task_service
from tradewind.settings import Settings

pytestmark = pytest.mark.xdist_group("kubernetes")

OVERRIDE = """
        def override(spec={}, **container):
            return {"pod_override": {"spec": {"containers": [{"name": "base", **container}], **spec}}}
"""


@pytest.fixture(scope="module")
def cluster(request, tmp_path_factory):
    with Kubernetes(tmp_path_factory.mktemp("pods"), request) as cluster:
        yield cluster.start()


def says(cluster, run, task_id, text):
    cluster.wait(lambda: text in cluster.site.log(run, task_id))


def test_executor_config_changes_the_pod_which_is_deleted_afterwards(cluster):
    run = cluster.trigger("""
        from kubernetes.client import models as k8s
        base = k8s.V1Container(name="base", env=[k8s.V1EnvVar(name="COLOUR", value="blue")])
        pod = k8s.V1Pod(metadata=k8s.V1ObjectMeta(labels={"team": "data"}), spec=k8s.V1PodSpec(containers=[base]))
        old = {"image": "older", "request_cpu": 2}
        config = {"pod_override": pod, "KubernetesExecutor": old}
        py("Über_t", lambda: (wait_for("seen"), os.environ["COLOUR"])[1], executor_config=config)
    """)
    (pod,) = cluster.wait(lambda: cluster.pods(run, team="data"))
    (container,) = pod["spec"]["containers"]
    assert (container["image"], container["resources"]) == ("older", {"requests": {"cpu": "2"}})
    assert pod["metadata"]["annotations"].items() >= {"task_id": "Über_t", "run_id": run.run_id}.items()
    cluster.signal("seen")
    cluster.succeeds(run)
    assert cluster.site.xcom(run, "Über_t") == "blue"
    cluster.wait(lambda: not cluster.pods(run))


@pytest.fixture(scope="module")
def failures(cluster):
    run = cluster.trigger(
        OVERRIDE
        + """
        py("no_image", executor_config=override(image="missing"))
        hoard = lambda: (bytes([1]) * 250_000_000, time.sleep(600))
        py("greedy", hoard, executor_config=override(resources={"limits": {"memory": "200Mi"}}))
        py("refused", executor_config=override(imagePullPolicy="Seldom"))
        py("misspelt", executor_config=override(imag="x"))
        py("unknown", executor_config={"pod": 1})
        py("crashes", executor_config=override(command=["sh", "-c", "echo no such interpreter; exit 127"]))
        from airflow.utils.log.secrets_masker import mask_secret
        mask_secret("hunter2")
        py("secret", executor_config=override(env=[{"name": "KEY", "value": "hunter2"}]))
    """
    )
    return cluster.site.finished(run)


@pytest.mark.parametrize(
    ("task_id", "cause"),
    [
        ("no_image", 'ErrImagePull: failed to pull image "missing"'),
        ("greedy", "OOMKilled"),
        ("refused", 'Unsupported value: "Seldom"'),
        ("misspelt", "has no field 'imag'"),
        ("unknown", "Remove 'pod'"),
        ("crashes", "Its last output: no such interpreter"),
        ("secret", "Give it to the pod with a secretKeyRef"),
    ],
)
def test_a_pod_that_fails_gives_its_cause_in_the_log(cluster, failures, task_id, cause):
    assert cluster.task(failures, task_id).state == "failed"
    says(cluster, failures, task_id, cause)


def test_pods_that_crashed_are_kept_and_those_that_never_started_are_not(cluster, failures):
    def kept():
        return {
            pod["metadata"]["labels"]["task_id"]: pod["metadata"]["labels"].get("tradewind-kept")
            for pod in cluster.pods(failures)
        }

    cluster.wait(lambda: kept() == {"greedy": "True", "crashes": "True"})


@pytest.mark.parametrize("grace", [0, 30])
def test_an_evicted_pod_gives_its_cause_and_its_task_is_tried_again(cluster, grace):
    run = cluster.trigger(f"""
        py("t", lambda ti: (note("evicted{grace}"), time.sleep(600 * (ti.try_number == 1))), retries=1)
    """)
    cluster.wait(lambda: cluster.notes(f"evicted{grace}"))
    cluster.kubernetes.evict(*cluster.pods(run), grace)
    cluster.succeeds(run)
    says(cluster, run, "t", "The node was low on resource")


def test_an_unschedulable_pod_says_why_and_is_replaced_or_removed_as_needed(cluster):
    run = cluster.trigger(OVERRIDE + """        py("t", executor_config=override({"nodeSelector": {"gpu": "yes"}}))""")
    cluster.wait(lambda: "Unschedulable: 0/1 nodes" in cluster.reason(run))
    says(cluster, run, "t", "Unschedulable")
    (first,) = cluster.pods(run)
    cluster.kubernetes.delete(first)
    cluster.wait(lambda: [pod for pod in cluster.pods(run) if pod["metadata"]["uid"] != first["metadata"]["uid"]])
    assert cluster.task(run).try_number == 1
    cluster.site.stop(cluster.scheduler)
    cluster.site.do(task_service.mark, run, "t", None, TaskState.FAILED)
    cluster.scheduler = cluster.site.start()
    cluster.wait(lambda: not cluster.pods(run))


def test_an_adopted_pod_is_watched_through_a_restart_of_the_api_server(cluster):
    run = cluster.trigger("""py("t", lambda: (note("watched"), time.sleep(600)))""")
    cluster.wait(lambda: cluster.notes("watched"))
    cluster.restart_scheduler(kubernetes_executor__worker_pods_pending_timeout=10)
    stuck = cluster.trigger(
        OVERRIDE + """        py("t", executor_config=override({"nodeSelector": {"gpu": "yes"}}))"""
    )
    cluster.wait(lambda: "Unschedulable" in cluster.reason(stuck))
    cluster.kubernetes.kill("kube-apiserver")
    during = cluster.trigger("""py("t")""")
    cluster.wait(lambda: "Kubernetes API cannot be reached" in cluster.reason(during))
    cluster.kubernetes.start_api_server()
    cluster.kubernetes.evict(*cluster.pods(run))
    assert cluster.site.finished(run).state == "failed"
    assert "Evicted" in cluster.task(run).error
    cluster.succeeds(during)
    assert "did not start within 10 s. Unschedulable" in cluster.reaches(stuck, "failed").error


def test_settings_without_an_image_are_refused(tmp_path):
    with pytest.raises(UserError, match="Set pod_template_file"):
        KubernetesExecutor(Settings(tmp_path, []))
