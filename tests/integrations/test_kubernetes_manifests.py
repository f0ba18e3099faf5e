"""The pod that KubernetesPodOperator's arguments describe. No cluster is needed."""

import re

import pytest

from tradewind.integrations.kubernetes import manifests, parts
from tradewind.integrations.kubernetes.operator import KubernetesPodOperator
from tradewind.model.errors import UserError


def pod_of(**arguments):
    operator = KubernetesPodOperator(task_id="work", kubernetes_conn_id=None, random_name_suffix=False, **arguments)
    return manifests.plain(operator.build_pod_request_obj())


def test_arguments_override_the_full_spec_which_overrides_the_template(tmp_path):
    template = tmp_path / "pod.yaml"
    template.write_bytes(
        b"\xef\xbb\xbfkind: Pod\r\nmetadata: {name: mine, namespace: etl, labels: {a: 1, b: template}}\r\n"
        b"spec:\r\n  hostNetwork: true\r\n  containers:\r\n"
        b"  - {name: main, image: old, env: [{name: A, value: 1}, {name: B, value: x}],\r\n"
        b"     resources: {limits: {cpu: 1}}}\r\n"
        b"  - {name: helper, image: helper}\r\n"
    )
    full = {"metadata": {"labels": {"b": "full", "c": "full"}}, "spec": {"containers": [{"image": "new"}]}}
    pod = pod_of(pod_template_file=str(template), full_pod_spec=full, labels={"c": "own"}, env_vars={"B": 2})
    assert pod["metadata"] == {"name": "mine", "namespace": "etl", "labels": {"a": "1", "b": "full", "c": "own"}}
    variables = [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]
    assert pod["spec"] == {
        "containers": [
            {"name": "base", "image": "new", "env": variables, "resources": {"limits": {"cpu": "1"}}},
            {"name": "helper", "image": "helper"},
        ],
        "hostNetwork": True,
        "restartPolicy": "Never",
    }


def test_the_arguments_of_airflow_1_10_work():
    spec = pod_of(
        image="any",
        resources={"request_cpu": 0.5, "limit_gpu": 1},
        node_selectors={"disk": "ssd"},
        image_pull_secrets="one, two",
        volumes=[parts.volume("data", {"persistentVolumeClaim": {"claimName": "data"}})],
        volume_mounts=[parts.volume_mount("data", "/data", None, True)],
        xcom_push=True,
    )["spec"]
    base, sidecar = spec["containers"]
    assert base["resources"] == {"requests": {"cpu": "0.5"}, "limits": {"nvidia.com/gpu": "1"}}
    assert base["volumeMounts"][0] == {"name": "data", "mountPath": "/data", "readOnly": True}
    assert spec["volumes"][0] == {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
    assert (spec["nodeSelector"], spec["imagePullSecrets"]) == ({"disk": "ssd"}, [{"name": "one"}, {"name": "two"}])
    assert sidecar["name"] == "airflow-xcom-sidecar"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": None}, "has no image"),
        ({"cmds": "echo hello"}, "command has to be a list, not 'echo hello'"),
        ({"security_context": {"runAsUsr": 1}}, "has no field 'runAsUsr'"),
        ({"resources": {"request_ram": "1Gi"}}, "'request_ram' is not a resource"),
        ({"pod_template_file": "nowhere.yaml"}, "nowhere.yaml cannot be read"),
        ({"on_finish_action": "delete"}, "Use one of: keep_pod"),
        ({"imagePullPolicy": "Always"}, "takes no argument named 'imagePullPolicy'"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises((UserError, ValueError, TypeError), match=message):
        pod_of(**{"image": "any", **arguments})


def test_any_id_gives_a_valid_and_distinct_label():
    ids = ["manual__2024-01-01T00:00:00+00:00", "manual__2024-01-01T00+00+00:00+00", "_", "données", "x" * 99, "x" * 98]
    labels = set(map(manifests.label_value, ids))
    assert len(labels) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9][\w.-]{0,61}[a-z0-9]", label, re.ASCII) for label in labels)
    assert manifests.pod_name("_É.x" * 40, "1f") == "x-" * 30 + "1f"
