"""What DAG files build a pod's arguments from, besides the client library's own classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar
from uuid import uuid4

from tradewind.integrations.kubernetes.manifests import Manifest
from tradewind.sdk.arguments import InvalidValue


class OnFinishAction(StrEnum):
    KEEP_POD = "keep_pod"
    DELETE_POD = "delete_pod"
    DELETE_ACTIVE_POD = "delete_active_pod"
    DELETE_SUCCEEDED_POD = "delete_succeeded_pod"


class OnKillAction(StrEnum):
    KEEP_POD = "keep_pod"
    DELETE_POD = "delete_pod"


class KubernetesPodOperatorCallback:
    """Subclasses define static methods, named for the moments at which `KubernetesPodOperator` calls them."""


@dataclass
class EnvVar:
    """Stands in for `V1EnvVar`, so that loading a DAG file need not import the client library."""

    name: str
    value: Any

    template_fields: ClassVar = ("name", "value")
    attribute_map: ClassVar = {"name": "name", "value": "value"}


@dataclass
class Secret:
    """A Kubernetes Secret in a pod: one key as a variable, every key as variables, or as files in a folder."""

    deploy_type: str
    deploy_target: str | None
    secret: str
    key: str | None = None
    items: list[Any] | None = None

    def __post_init__(self) -> None:
        if self.deploy_type not in ("env", "volume"):
            raise InvalidValue(f"Secret {self.secret!r} has deploy_type={self.deploy_type!r}. Use 'env' or 'volume'.")
        if self.deploy_type == "volume" and not self.deploy_target:
            raise InvalidValue(f"Secret {self.secret!r} is a volume. Give its folder as deploy_target.")
        if self.deploy_type == "env" and bool(self.deploy_target) != bool(self.key):
            raise InvalidValue(f"Secret {self.secret!r} needs both deploy_target and key, or neither for all its keys.")

    def manifest(self) -> Manifest:
        """What it adds to a pod."""
        if self.deploy_type == "volume":
            name = f"secret-{uuid4().hex[:8]}"
            source = {"name": name, "secret": {"secretName": self.secret, "items": self.items}}
            mount = {"name": name, "mountPath": self.deploy_target, "readOnly": True}
            return {"spec": {"volumes": [source], "containers": [{"volumeMounts": [mount]}]}}
        if not self.deploy_target:
            return {"spec": {"containers": [{"envFrom": [{"secretRef": {"name": self.secret}}]}]}}
        key = {"secretKeyRef": {"name": self.secret, "key": self.key}}
        return {"spec": {"containers": [{"env": [{"name": self.deploy_target.upper(), "valueFrom": key}]}]}}


# The rest were classes in Airflow 1.10.


def volume(name: str, configs: Mapping[str, Any]) -> Manifest:
    return {"name": name, **configs}


def volume_mount(name: str, mount_path: str, sub_path: str | None = None, read_only: bool = False) -> Manifest:
    return {"name": name, "mountPath": mount_path, "subPath": sub_path, "readOnly": read_only}


def port(name: str | None = None, container_port: int | None = None) -> Manifest:
    return {"name": name, "containerPort": container_port}


def runtime_variable(name: str, field_path: str) -> Manifest:
    return {"name": name, "valueFrom": {"fieldRef": {"fieldPath": field_path}}}
