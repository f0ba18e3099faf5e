"""Pods as the plain data that the API server speaks: building them, and reading what has become of them."""

import hashlib
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tradewind.model.errors import UserError

Manifest = dict[str, Any]

ENDED = ("Succeeded", "Failed")
_LONGEST = 63  # of a label's value, and of a name that has to serve as a host name
# Lists to which an override adds, and the field by which one of its entries replaces an earlier one.
_ADDED_TO = {
    "volumes": "name",
    "initContainers": "name",
    "env": "name",
    "volumeMounts": "mountPath",
    "volumeDevices": "devicePath",
    "envFrom": None,
    "ports": None,
}
_MERGED = ("metadata", "spec", "labels", "annotations")
_USUAL_WAITS = ("ContainerCreating", "PodInitializing")


def plain(value: Any) -> Any:
    """The client library's objects as data, without what is not set."""
    if hasattr(value, "attribute_map"):
        value = {wire: getattr(value, name) for name, wire in value.attribute_map.items()}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def merged(base: Manifest, override: Manifest) -> Manifest:
    """Containers are matched by position. What is empty in `override` changes nothing."""
    result = dict(base)
    for field, value in override.items():
        if value in (None, [], {}):
            continue
        earlier = base.get(field)
        if earlier and field in _MERGED:
            value = merged(earlier, value)
        elif earlier and field == "containers":
            value = [*map(merged, earlier, value), *earlier[len(value) :], *value[len(earlier) :]]
        elif earlier and field in _ADDED_TO:
            key = _ADDED_TO[field]
            value = list({entry.get(key) or repr(entry): entry for entry in (*earlier, *value)}.values())
        result[field] = value
    return result


def template(path: str | Path) -> Manifest:
    import yaml

    try:
        pod = yaml.safe_load(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UserError(f"The pod_template_file {path} cannot be read: {error}") from None
    if not isinstance(pod, dict) or pod.get("kind", "Pod") != "Pod":
        raise UserError(f"The pod_template_file {path} has to hold one Pod, in YAML.")
    return pod


def label_value(text: str) -> str:
    """The text itself if that is valid, or else what is valid of it, with a digest that keeps it distinct."""
    valid = re.sub(r"[^A-Za-z0-9_.-]", "", text).strip("_.-")
    if valid == text and len(text) <= _LONGEST:
        return text
    digest = hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()[:9]  # as in selectors written for Airflow
    return f"{valid[: _LONGEST - 10]}-{digest}".lstrip("-")


def task_labels(dag_id: str, task_id: str, run_id: str, map_index: int) -> dict[str, str]:
    ids = {"dag_id": dag_id, "task_id": task_id, "run_id": run_id}
    return {key: label_value(text) for key, text in ids.items()} | (
        {"map_index": str(map_index)} if map_index >= 0 else {}
    )


def pod_name(text: str, suffix: str = "") -> str:
    ending = suffix and f"-{suffix}"
    stem = re.sub(r"[^a-z0-9]+", "-", text.lower())[: _LONGEST - len(ending)].strip("-")
    return (stem or "task") + ending


def phase(pod: Manifest) -> str:
    return str(pod["status"].get("phase", "Pending"))


def states(pod: Manifest) -> dict[str, Manifest]:
    """By container. Each has one key: `waiting`, `running` or `terminated`."""
    statuses = (*pod["status"].get("initContainerStatuses", ()), *pod["status"].get("containerStatuses", ()))
    return {each["name"]: each["state"] for each in statuses}


def has_started(pod: Manifest, container: str) -> bool:
    return bool(states(pod).get(container, {}).keys() - {"waiting"})


def has_ended(pod: Manifest, container: str) -> bool:
    """True as well for one that will never start."""
    return phase(pod) in ENDED or "terminated" in states(pod).get(container, {})


def exit_code(pod: Manifest, container: str) -> int | None:
    code: int | None = states(pod).get(container, {}).get("terminated", {}).get("exitCode")
    return code


def waiting_reasons(pod: Manifest) -> set[str]:
    return {state["waiting"].get("reason", "") for state in states(pod).values() if "waiting" in state}


def scheduled_at(pod: Manifest) -> str | None:
    """When the pod was given a node."""
    if not pod["spec"].get("nodeName"):
        return None
    times = (each.get("lastTransitionTime") for each in _conditions(pod, "PodScheduled", "True"))
    return next(times, None) or str(pod["metadata"]["creationTimestamp"])


def seconds_since(timestamp: str) -> float:
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


def troubles(pod: Manifest) -> list[str]:
    """All that the pod's status says is wrong, in sentences."""
    verdicts = (
        pod["status"],
        *_conditions(pod, "PodScheduled", "False"),
        *_conditions(pod, "DisruptionTarget", "True"),
    )
    found = [_cause(each) for each in verdicts if each.get("reason")]
    for name, state in states(pod).items():
        if (ending := state.get("terminated")) and (ending["exitCode"] or ending.get("reason") == "OOMKilled"):
            found.append(f"Container {name} exited with {ending['exitCode']}: {_cause(ending)}")
        elif (wait := state.get("waiting")) and wait.get("reason") not in _USUAL_WAITS:
            found.append(f"Container {name} cannot start: {_cause(wait)}")
    return found


def _conditions(pod: Manifest, kind: str, status: str) -> list[Manifest]:
    return [each for each in pod["status"].get("conditions", ()) if (each["type"], each["status"]) == (kind, status)]


def _cause(status: Manifest) -> str:
    return ": ".join(filter(None, (status.get("reason"), status.get("message")))).rstrip(". \n") + "."


def resources(**amounts: Any) -> Manifest:
    """From Airflow 1.10's `request_cpu`, `limit_memory` and so on."""
    names = {"cpu": "cpu", "memory": "memory", "gpu": "nvidia.com/gpu", "ephemeral_storage": "ephemeral-storage"}
    result: Manifest = {}
    for key, amount in amounts.items():
        side, _, name = key.partition("_")
        if side not in ("request", "limit") or name not in names:
            raise UserError(f"{key!r} is not a resource. Use request_ or limit_ with one of: {', '.join(names)}.")
        result.setdefault(f"{side}s", {})[names[name]] = amount
    return result
