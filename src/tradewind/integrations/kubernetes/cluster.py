"""Talking to a cluster's API server, through its client library."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Any

from tradewind.integrations.keepalive import socket_options
from tradewind.integrations.kubernetes.manifests import Manifest, plain
from tradewind.model.errors import ConflictError, NotFoundError, UserError, missing_extra

OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_TIMEOUT = 30
_WATCH_SECONDS = 300
_QUIET_LOG = 24 * 3600
# A followed log can be silent for hours.
_KEEPALIVE = {"idle": 120, "interval": 30, "count": 6}

log = logging.getLogger(__name__)


class UnavailableError(UserError):
    """The same request may succeed later."""


def library() -> Any:
    try:
        return import_module("kubernetes")
    except ModuleNotFoundError as error:
        raise missing_extra("Kubernetes", "kubernetes", error) from None


def model(kind: str, data: Any, where: str = "pod", strict: bool = True) -> Any:
    """Data as the library's class of that name. Fields may be spelled as in YAML or as in Python.

    Unknown fields are refused if `strict`, and otherwise left out: a cluster may be newer than the library.
    """
    if match := re.fullmatch(r"(list|dict)[\[(](?:str, )?(.+)[])]", kind, re.IGNORECASE):
        if match[1].lower() == "list":
            return [model(match[2], item, where, strict) for item in _checked(data, list, where)]
        return {key: model(match[2], item, where, strict) for key, item in _checked(data, dict, where).items()}
    if kind == "str" and not isinstance(data, list | dict):
        return str(data)  # YAML reads `cpu: 1` as a number
    if kind == "datetime" and isinstance(data, str):
        return datetime.fromisoformat(data)
    if not kind[0].isupper():
        return data
    cls = getattr(library().client.models, kind)
    names = {spelling: name for name, wire in cls.attribute_map.items() for spelling in (name, wire)}
    if (unknown := sorted(_checked(data, dict, where).keys() - names)) and strict:
        raise UserError(
            f"{where} has no field {unknown[0]!r}. Its fields are: {', '.join(cls.attribute_map.values())}."
        )
    known = {names[key]: item for key, item in data.items() if key in names and item is not None}
    fields = {name: model(cls.openapi_types[name], item, f"{where}.{name}", strict) for name, item in known.items()}
    try:
        return cls(**fields)
    except ValueError as error:
        raise UserError(f"{where} is not valid: {error}") from None


def _checked(data: Any, kind: type, where: str) -> Any:
    if not isinstance(data, kind):
        raise UserError(f"{where} has to be a {kind.__name__}, not {data!r}.")
    return data


def connect(
    *,
    in_cluster: bool | None,
    config: str | Mapping[str, Any] | None,
    context: str | None,
    verify_ssl: bool = True,
    ca_file: str | None = None,
    keepalive: bool = True,
) -> Any:
    """An `ApiClient`. `config` is a kubeconfig or its path. Without one, a process in a pod uses its own cluster."""
    kubernetes = library()
    settings = kubernetes.client.Configuration()
    if in_cluster is None:
        in_cluster = not (config or context) and "KUBERNETES_SERVICE_HOST" in os.environ
    try:
        if in_cluster:
            kubernetes.config.load_incluster_config(settings)
        elif isinstance(config, Mapping):
            kubernetes.config.load_kube_config_from_dict(dict(config), context, settings)
        else:
            kubernetes.config.load_kube_config(config, context, settings)
    except kubernetes.config.ConfigException as error:
        source = "this pod's service account" if in_cluster else config if isinstance(config, str) else "the kubeconfig"
        raise UserError(
            f"No Kubernetes cluster can be reached with {source}: {error} "
            "Outside a cluster, set in_cluster to False and config_file to a kubeconfig."
        ) from None
    settings.verify_ssl = settings.verify_ssl and verify_ssl
    settings.ssl_ca_cert = ca_file or settings.ssl_ca_cert
    settings.retries = False  # `Pods` does it, and says so
    client = kubernetes.client.ApiClient(settings)
    if keepalive:
        client.rest_client.pool_manager.connection_pool_kw["socket_options"] = socket_options(**_KEEPALIVE)
    return client


class Pods:
    """The pods of one namespace. A request outlasts an outage of up to `patience` seconds."""

    def __init__(self, api: Any, namespace: str, patience: float = 300) -> None:
        self.api, self.namespace, self.patience = api, namespace, patience

    def create(self, pod: Manifest) -> Manifest:
        return self._ask(self.api.create_namespaced_pod, body=plain(pod))

    def get(self, name: str) -> Manifest:
        return self._ask(self.api.read_namespaced_pod, name=name)

    def find(self, selector: str) -> Manifest:
        """A list: its `items`, and in its `metadata` the version from which to watch."""
        return self._ask(self.api.list_namespaced_pod, label_selector=selector)

    def label(self, name: str, **labels: str) -> None:
        self._ask(self.api.patch_namespaced_pod, name=name, body={"metadata": {"labels": labels}})

    def delete(self, name: str) -> None:
        try:
            self._ask(self.api.delete_namespaced_pod, name=name)
        except NotFoundError:
            log.debug("Pod %s has gone already.", name)

    def events(self, name: str) -> list[Manifest]:
        return list(self._ask(self.api.list_namespaced_event, field_selector=f"involvedObject.name={name}")["items"])

    def changes(self, selector: str, version: str) -> Iterator[Manifest]:
        """The events after `version`, for a few minutes or until the connection breaks."""
        options = {"resource_version": version, "allow_watch_bookmarks": True, "timeout_seconds": _WATCH_SECONDS}
        lines = self._lines(
            self.api.list_namespaced_pod, _WATCH_SECONDS + _TIMEOUT, label_selector=selector, watch=True, **options
        )
        return (json.loads(line) for line in lines if line.endswith("\n"))

    def log(self, name: str, container: str, **options: Any) -> Iterator[str]:
        """Raises `UnavailableError` if the connection breaks."""
        return self._lines(self.api.read_namespaced_pod_log, _QUIET_LOG, name=name, container=container, **options)

    def run(self, name: str, container: str, *command: str) -> bytes:
        """What a command in the container prints."""

        def once() -> bytes:
            options = {"container": container, "command": list(command), "stdout": True, "stderr": True, "binary": True}
            execute = self.api.connect_get_namespaced_pod_exec
            session = library().stream.stream(execute, name, self.namespace, _preload_content=False, **options)
            with closing(session):
                session.run_forever(_TIMEOUT)
                output, errors, verdict = (session.read_channel(number) for number in (1, 2, 3))
            if not verdict:
                raise UnavailableError(f"The connection to container {container} of pod {name} broke.")
            if json.loads(verdict)["status"] != "Success":
                raise UserError(f"{command[0]} failed in container {container} of pod {name}: {errors or verdict!r}")
            return output or b""  # older libraries give an empty string

        return bytes(self._patiently(once))

    def _ask(self, method: Callable[..., Any], **arguments: Any) -> Manifest:
        return dict(json.loads(self._patiently(lambda: self._open(method, _TIMEOUT, **arguments).data)))

    def _open(self, method: Callable[..., Any], silence: int, **arguments: Any) -> Any:
        # Raw, because building the library's objects costs more than the request.
        return method(
            namespace=self.namespace, _preload_content=False, _request_timeout=(_TIMEOUT, silence), **arguments
        )

    def _lines(self, method: Callable[..., Any], silence: int, **arguments: Any) -> Iterator[str]:
        with closing(self._patiently(lambda: self._open(method, silence, **arguments))) as response:
            try:
                yield from (line.decode(errors="replace") for line in response)
            except _network_errors() as error:
                raise UnavailableError(f"The connection to the Kubernetes API broke: {error}") from None

    def _patiently(self, request: Callable[[], Any]) -> Any:
        deadline, pause = time.monotonic() + self.patience, 0.2
        while True:
            try:
                return _explained(request)
            except UnavailableError as error:
                if time.monotonic() + pause > deadline:
                    raise
                log.warning("%s Trying again.", error)
            time.sleep(pause)
            pause = min(pause * 2, 10)


def _network_errors() -> tuple[type[Exception], ...]:
    return OSError, import_module("urllib3").exceptions.HTTPError, import_module("websocket").WebSocketException


def _explained(request: Callable[[], Any]) -> Any:
    try:
        return request()
    except _network_errors() as error:
        raise UnavailableError(f"The Kubernetes API cannot be reached: {error}.") from None
    except library().client.ApiException as error:
        status, body = error.status or 503, error.body or b""
        if handshake := re.search(r"Handshake status (\d+)", str(error.reason)):  # a refused exec has no status
            status = int(handshake[1])
        try:
            message = json.loads(body)["message"]
        except (ValueError, KeyError):
            message = error.reason
        passing = status == 429 or status >= 500 or "exceeded quota" in message
        kind = UnavailableError if passing else {404: NotFoundError, 409: ConflictError}.get(status, UserError)
        raise kind(f"Kubernetes answered {status}: {message.rstrip('.')}.") from None
