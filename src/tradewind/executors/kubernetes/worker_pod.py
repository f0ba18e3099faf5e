"""The pod that runs one launch: the site's template, overridden by the task's `executor_config`."""

from functools import reduce
from typing import Any

import msgspec

from tradewind.executors.remote import Delivery
from tradewind.integrations.kubernetes import cluster, manifests
from tradewind.integrations.kubernetes.manifests import Manifest, merged, plain
from tradewind.model.errors import UserError
from tradewind.model.masking import MASK
from tradewind.model.tickets import TICKET_VARIABLE
from tradewind.settings import Settings

SECTION = "kubernetes_executor"

# Airflow 1.10's `executor_config={"KubernetesExecutor": {...}}`, and where each key goes.
_OLD_KEYS = {
    "metadata": {"namespace": "namespace", "labels": "labels", "annotations": "annotations"},
    "spec": {
        "affinity": "affinity",
        "node_selectors": "nodeSelector",
        "service_account_name": "serviceAccountName",
        "tolerations": "tolerations",
        "volumes": "volumes",
    },
    "container": {
        "image": "image",
        "image_pull_policy": "imagePullPolicy",
        "resources": "resources",
        "volume_mounts": "volumeMounts",
    },
}


def site_template(settings: Settings, path: str | None = None) -> Manifest:
    """Read for each pod, so that a new ConfigMap needs no restart."""
    path = path or settings.get(SECTION, "pod_template_file")
    image = ":".join(
        filter(None, (settings.get(SECTION, f"worker_container_{part}") for part in ("repository", "tag")))
    )
    if not (path or image):
        raise UserError(
            f"KubernetesExecutor has no image. Set pod_template_file or worker_container_repository in [{SECTION}]."
        )
    layers = [
        {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "base"}]}},
        plain(manifests.template(path)) if path else {},
        {
            "metadata": {"namespace": settings.get(SECTION, "namespace")},
            "spec": {"containers": [{"image": image or None}]},
        },
    ]
    return _checked(reduce(merged, layers))


def build(settings: Settings, delivery: Delivery, labels: dict[str, str]) -> Manifest:
    run, task, ticket = delivery.run, delivery.task, delivery.ticket
    config = dict(delivery.spec.details.get("executor_config", {}))
    if MASK in msgspec.json.encode(config).decode():
        raise UserError(
            "executor_config holds a secret, which is never stored. Give it to the pod with a secretKeyRef."
        )
    layers = [
        site_template(settings, config.pop("pod_template_file", None)),
        _from_old_keys(config.pop("KubernetesExecutor", {})),
        config.pop("pod_override", {}),
    ]
    if config or not isinstance(layers[-1], dict):
        raise UserError(
            "executor_config takes only pod_override, a V1Pod, and pod_template_file."
            + "".join(f" Remove {key!r}." for key in config)
        )
    ids = {"dag_id": run.dag_id, "task_id": task.task_id, "run_id": run.run_id, "try_number": str(task.try_number)}
    labels = labels | manifests.task_labels(run.dag_id, task.task_id, run.run_id, task.map_index)
    worker = {
        "args": ["tradewind", "run-ticket"],
        "env": [{"name": TICKET_VARIABLE, "value": msgspec.json.encode(ticket).decode()}],
    }
    own = {
        # The same name each time, so that a second delivery makes no second pod.
        "metadata": {
            "name": manifests.pod_name(f"{run.dag_id}-{task.task_id}", ticket.launch),
            "labels": labels,
            "annotations": ids,
        },
        "spec": {"restartPolicy": "Never", "containers": [worker]},
    }
    return _checked(reduce(merged, [*layers, own]))


def _checked(pod: Manifest) -> Manifest:
    """The API server would pass over a misspelled field."""
    return dict(plain(cluster.model("V1Pod", pod)))


def _from_old_keys(given: dict[str, Any]) -> Manifest:
    rest = dict(given)
    parts = {part: {keys[key]: rest.pop(key) for key in given if key in keys} for part, keys in _OLD_KEYS.items()}
    container = merged({"resources": manifests.resources(**rest)} if rest else {}, parts["container"])
    return {"metadata": parts["metadata"], "spec": parts["spec"] | {"containers": [container]}}
