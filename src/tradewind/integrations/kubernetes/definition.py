"""The half of `KubernetesPodOperator` that turns its arguments into a pod."""

from __future__ import annotations

import copy
import secrets as randomness
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

from tradewind.integrations.kubernetes import cluster, manifests
from tradewind.integrations.kubernetes.hook import KubernetesHook
from tradewind.integrations.kubernetes.manifests import Manifest, merged, plain
from tradewind.integrations.kubernetes.parts import EnvVar, Secret
from tradewind.sdk import policies
from tradewind.sdk.arguments import InvalidValue
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensitive import mask_secret

XCOM_FOLDER = "/airflow/xcom"
XCOM_SIDECAR = "airflow-xcom-sidecar"
XCOM_READ = f"{XCOM_FOLDER}/.read"  # the sidecar keeps the folder within reach until this exists
_SIDECAR_SCRIPT = f"trap exit TERM; until [ -e {XCOM_READ} ]; do sleep 1; done"

# The arguments that go into the pod as they are, and their fields there.
_OF_CONTAINER = {
    "image": "image",
    "cmds": "command",
    "arguments": "args",
    "ports": "ports",
    "volume_mounts": "volumeMounts",
    "image_pull_policy": "imagePullPolicy",
    "container_resources": "resources",
    "container_security_context": "securityContext",
    "termination_message_policy": "terminationMessagePolicy",
}
_OF_POD = {
    "volumes": "volumes",
    "init_containers": "initContainers",
    "affinity": "affinity",
    "node_selector": "nodeSelector",
    "tolerations": "tolerations",
    "image_pull_secrets": "imagePullSecrets",
    "service_account_name": "serviceAccountName",
    "automount_service_account_token": "automountServiceAccountToken",
    "security_context": "securityContext",
    "runtime_class_name": "runtimeClassName",
    "priority_class_name": "priorityClassName",
    "schedulername": "schedulerName",
    "host_aliases": "hostAliases",
    "hostname": "hostname",
    "subdomain": "subdomain",
    "dnspolicy": "dnsPolicy",
    "dns_config": "dnsConfig",
    "active_deadline_seconds": "activeDeadlineSeconds",
    "termination_grace_period": "terminationGracePeriodSeconds",
}


class PodDefinition(BaseOperator):
    """The pod is the template, overridden by `full_pod_spec`, overridden by the other arguments."""

    BASE_CONTAINER_NAME = "base"
    template_fields: Sequence[str] = (
        *("image", "name", "hostname", "cmds", "arguments", "env_vars", "env_from", "configmaps", "labels"),
        *("annotations", "namespace", "container_resources", "volumes", "volume_mounts", "node_selector"),
        *("pod_template_file", "pod_template_dict", "base_container_name"),
        *("kubernetes_conn_id", "config_file", "cluster_context"),
    )

    def __init__(
        self,
        *,
        kubernetes_conn_id: str | None = KubernetesHook.default_conn_name,
        in_cluster: bool | None = None,
        config_file: str | None = None,
        cluster_context: str | None = None,
        namespace: str | None = None,
        name: str | None = None,
        random_name_suffix: bool = True,
        labels: dict[str, str] | None = None,
        annotations: dict[str, str] | None = None,
        pod_template_file: str | None = None,
        pod_template_dict: Manifest | None = None,
        full_pod_spec: Any = None,
        base_container_name: str | None = None,
        image: str | None = None,
        image_pull_policy: str | None = None,
        image_pull_secrets: list[Any] | str | None = None,
        cmds: list[str] | None = None,
        arguments: list[str] | None = None,
        env_vars: list[Any] | dict[str, Any] | None = None,
        env_from: list[Any] | None = None,
        configmaps: list[str] | None = None,
        secrets: list[Secret] | None = None,
        pod_runtime_info_envs: list[Any] | None = None,
        ports: list[Any] | None = None,
        volumes: list[Any] | None = None,
        volume_mounts: list[Any] | None = None,
        container_resources: Any = None,
        resources: Any = None,
        init_containers: list[Any] | None = None,
        affinity: Any = None,
        node_selector: dict[str, str] | None = None,
        node_selectors: dict[str, str] | None = None,
        tolerations: list[Any] | None = None,
        schedulername: str | None = None,
        priority_class_name: str | None = None,
        runtime_class_name: str | None = None,
        service_account_name: str | None = None,
        automount_service_account_token: bool | None = None,
        security_context: Any = None,
        container_security_context: Any = None,
        xcom_sidecar_container_security_context: Any = None,
        hostnetwork: bool = False,
        host_aliases: list[Any] | None = None,
        hostname: str | None = None,
        subdomain: str | None = None,
        dnspolicy: str | None = None,
        dns_config: Any = None,
        active_deadline_seconds: int | None = None,
        termination_grace_period: int | None = None,
        termination_message_policy: str | None = None,
        do_xcom_push: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(do_xcom_push=do_xcom_push, **kwargs)
        if isinstance(resources, Mapping) and not resources.keys() <= {"requests", "limits"}:
            resources = manifests.resources(**resources)
        if isinstance(image_pull_secrets, str):
            image_pull_secrets = [{"name": each.strip()} for each in image_pull_secrets.split(",")]
        self.kubernetes_conn_id, self.in_cluster = kubernetes_conn_id, in_cluster
        self.config_file, self.cluster_context = config_file, cluster_context
        self.namespace, self.name, self.random_name_suffix = namespace, name, random_name_suffix
        self.labels, self.annotations = labels or {}, annotations or {}
        self.pod_template_file, self.pod_template_dict = pod_template_file, pod_template_dict
        self.full_pod_spec = full_pod_spec
        self.base_container_name = base_container_name or self.BASE_CONTAINER_NAME
        self.image, self.image_pull_policy = image, image_pull_policy
        self.image_pull_secrets = image_pull_secrets or []
        self.cmds, self.arguments = cmds or [], arguments or []
        self.env_vars: Any = _variables(env_vars or [])
        self.env_from, self.configmaps = env_from or [], configmaps or []
        # Where the provider is installed, files get its class of the same name and fields.
        self.secrets = [Secret(s.deploy_type, s.deploy_target, s.secret, s.key, s.items) for s in secrets or ()]
        self.pod_runtime_info_envs, self.ports = pod_runtime_info_envs or [], ports or []
        self.volumes, self.volume_mounts = volumes or [], volume_mounts or []
        self.container_resources = container_resources or resources
        self.init_containers = init_containers or []
        self.affinity, self.tolerations = affinity, tolerations or []
        self.node_selector = node_selector or node_selectors or {}
        self.schedulername, self.priority_class_name = schedulername, priority_class_name
        self.runtime_class_name, self.service_account_name = runtime_class_name, service_account_name
        self.automount_service_account_token = automount_service_account_token
        self.security_context, self.container_security_context = security_context, container_security_context
        self.xcom_sidecar_container_security_context = xcom_sidecar_container_security_context
        self.hostnetwork, self.host_aliases = hostnetwork, host_aliases
        self.hostname, self.subdomain, self.dnspolicy, self.dns_config = hostname, subdomain, dnspolicy, dns_config
        self.active_deadline_seconds, self.termination_grace_period = active_deadline_seconds, termination_grace_period
        self.termination_message_policy = termination_message_policy

    @property
    def hook_arguments(self) -> dict[str, Any]:
        names = ("kubernetes_conn_id", "in_cluster", "config_file", "cluster_context")
        return {name: getattr(self, name) for name in names}

    @cached_property
    def hook(self) -> KubernetesHook:
        return KubernetesHook(**self.hook_arguments)

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        for variable in plain(_variables(self.env_vars)):
            mask_secret(variable.get("value"), variable["name"])

    def _render_object(self, original: Any, context: Mapping[str, Any], env: Any, seen: set[int]) -> Any:
        if not hasattr(original, "openapi_types"):
            return super()._render_object(original, context, env, seen)
        value = copy.copy(original)
        for name, kind in value.openapi_types.items():
            if (field := getattr(value, name)) is not None:
                rendered = self.render_template(field, context, env, seen)
                setattr(value, name, str(rendered) if kind == "str" else rendered)
        return value

    def identity(self, context: Any) -> dict[str, str]:
        """The labels by which any try of this task instance finds its pod, and never one of Airflow's."""
        ti = context["ti"]
        labels = manifests.task_labels(ti.dag_id, ti.task_id, ti.run_id, ti.map_index)
        return labels | {"kubernetes_pod_operator": "True", "tradewind": "operator"}

    def build_pod_request_obj(self, context: Any = None) -> Any:
        """A `V1Pod`."""
        template = manifests.template(self.pod_template_file) if self.pod_template_file else self.pod_template_dict
        layers = [template, self.full_pod_spec, self._own_part(), *(each.manifest() for each in self.secrets)]
        start = {"apiVersion": "v1", "kind": "Pod", "spec": {"restartPolicy": "Never"}}
        pod: Manifest = reduce(merged, plain([layer for layer in layers if layer]), start)
        if not pod["spec"]["containers"][0].get("image"):
            raise InvalidValue(f"Task {self.task_id!r} has no image. Give one, or a pod template that has one.")
        if self.do_xcom_push:
            pod = self._with_sidecar(pod)
        metadata = pod.setdefault("metadata", {})
        suffix = randomness.token_hex(4) if self.random_name_suffix else ""
        metadata["name"] = manifests.pod_name(metadata.get("name") or self.task_id, suffix)
        metadata["namespace"] = metadata.get("namespace") or self.hook.get_namespace() or _own_namespace()
        if context:
            metadata["labels"] = (
                metadata.get("labels", {}) | self.identity(context) | {"try_number": str(context["ti"].try_number)}
            )
        request = cluster.model("V1Pod", pod)
        policies.mutate_pod(request)
        return request

    def _own_part(self) -> Manifest:
        container = {field: getattr(self, name) for name, field in _OF_CONTAINER.items()} | {
            "name": self.base_container_name,
            "env": [*_variables(self.env_vars), *self.pod_runtime_info_envs],
            "envFrom": [*self.env_from, *({"configMapRef": {"name": name}} for name in self.configmaps)],
        }
        spec = {field: getattr(self, name) for name, field in _OF_POD.items()}
        return {
            "metadata": {name: getattr(self, name) for name in ("name", "namespace", "labels", "annotations")},
            "spec": spec | {"containers": [container], "hostNetwork": self.hostnetwork or None},
        }

    def _with_sidecar(self, pod: Manifest) -> Manifest:
        mounts = {"volumeMounts": [{"name": "xcom", "mountPath": XCOM_FOLDER}]}
        extra = self.hook.structured
        sidecar = mounts | {
            "name": XCOM_SIDECAR,
            "image": self.hook.conn_extras.get("xcom_sidecar_container_image", "alpine:3"),
            "command": ["sh", "-c", _SIDECAR_SCRIPT],
            "resources": extra("xcom_sidecar_container_resources") or {"requests": {"cpu": "1m", "memory": "10Mi"}},
            "securityContext": self.xcom_sidecar_container_security_context
            or extra("xcom_sidecar_container_security_context"),
        }
        pod = merged(pod, {"spec": {"volumes": [{"name": "xcom", "emptyDir": {}}], "containers": [mounts]}})
        pod["spec"]["containers"].append(plain(sidecar))
        return pod

    def dry_run(self) -> None:
        import yaml

        print(yaml.safe_dump(plain(self.build_pod_request_obj())))


def _variables(given: Any) -> Any:
    """A dict as a list. Another task's output stays as it is until it has been rendered."""
    return [EnvVar(name, value) for name, value in given.items()] if isinstance(given, Mapping) else given


def _own_namespace() -> str:
    return cluster.OWN_NAMESPACE.read_text().strip() if cluster.OWN_NAMESPACE.exists() else "default"
