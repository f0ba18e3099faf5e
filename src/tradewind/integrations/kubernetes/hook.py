"""The cluster that a Connection of the type `kubernetes` describes."""

from functools import cached_property
from typing import Any

from tradewind.integrations.kubernetes import cluster
from tradewind.sdk.exceptions import AirflowException, AirflowNotFoundException
from tradewind.sdk.hook import BaseHook


class KubernetesHook(BaseHook):
    """Arguments win over the Connection's extras. `kubernetes_default` need not exist."""

    conn_name_attr = "kubernetes_conn_id"
    default_conn_name = "kubernetes_default"
    conn_type = "kubernetes"
    hook_name = "Kubernetes Cluster Connection"
    DEFAULT_NAMESPACE = "default"

    def __init__(
        self,
        conn_id: str | None = None,
        kubernetes_conn_id: str | None = default_conn_name,
        cluster_context: str | None = None,
        config_file: str | None = None,
        config_dict: dict[str, Any] | None = None,
        in_cluster: bool | None = None,
        disable_verify_ssl: bool | None = None,
        disable_tcp_keepalive: bool | None = None,
    ) -> None:
        super().__init__()
        self.conn_id = conn_id or kubernetes_conn_id
        self.cluster_context, self.config_file, self.config_dict = cluster_context, config_file, config_dict
        self.in_cluster = in_cluster
        self.disable_verify_ssl, self.disable_tcp_keepalive = disable_verify_ssl, disable_tcp_keepalive

    @cached_property
    def conn_extras(self) -> dict[str, Any]:
        try:
            extras = self.get_connection(self.conn_id).extra_dejson if self.conn_id else {}
        except AirflowNotFoundException:
            if self.conn_id != self.default_conn_name:
                raise
            extras = {}
        return {name.removeprefix("extra__kubernetes__"): value for name, value in extras.items() if value != ""}

    def structured(self, name: str) -> Any:
        """An extra that holds data, or the same as JSON or YAML text."""
        import yaml

        value = self.conn_extras.get(name)
        return yaml.safe_load(value) if isinstance(value, str) else value

    def _flag(self, name: str) -> bool | None:
        value = self.conn_extras.get(name) if getattr(self, name) is None else getattr(self, name)
        return None if value is None else str(value).strip().lower() in ("true", "1", "yes")

    def get_conn(self) -> Any:
        in_cluster = self._flag("in_cluster")
        path = self.config_file or self.conn_extras.get("kube_config_path")
        content = self.config_dict or self.structured("kube_config")
        if sum(map(bool, (in_cluster, path, content))) > 1:
            raise AirflowException(
                f"Connection {self.conn_id!r} and the task's arguments name more than one cluster. "
                "Give only one of in_cluster, config_file (kube_config_path) and kube_config."
            )
        return cluster.connect(
            in_cluster=in_cluster,
            config=content or (path and str(path)),
            context=self.cluster_context or self.conn_extras.get("cluster_context"),
            verify_ssl=not self._flag("disable_verify_ssl"),
            keepalive=not self._flag("disable_tcp_keepalive"),
        )

    @cached_property
    def api_client(self) -> Any:
        return self.get_conn()

    @cached_property
    def core_v1_client(self) -> Any:
        return cluster.library().client.CoreV1Api(self.api_client)

    @cached_property
    def apps_v1_client(self) -> Any:
        return cluster.library().client.AppsV1Api(self.api_client)

    @cached_property
    def batch_v1_client(self) -> Any:
        return cluster.library().client.BatchV1Api(self.api_client)

    @cached_property
    def custom_object_client(self) -> Any:
        return cluster.library().client.CustomObjectsApi(self.api_client)

    def get_namespace(self) -> str | None:
        return self.conn_extras.get("namespace")

    def pods(self, namespace: str | None = None) -> cluster.Pods:
        return cluster.Pods(self.core_v1_client, namespace or self.get_namespace() or self.DEFAULT_NAMESPACE)

    def get_pod(self, name: str, namespace: str) -> Any:
        return self.core_v1_client.read_namespaced_pod(name=name, namespace=namespace)

    def test_connection(self) -> tuple[bool, str]:
        try:
            version = cluster.library().client.VersionApi(self.api_client).get_code(_request_timeout=30)
        except Exception as error:
            return False, str(error)
        return True, f"Kubernetes {version.git_version} answers."
