"""A task that runs as a pod of its own, from any image."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable, Container, Iterable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from tradewind.integrations.kubernetes import cluster, manifests
from tradewind.integrations.kubernetes.definition import XCOM_FOLDER, XCOM_READ, XCOM_SIDECAR, PodDefinition
from tradewind.integrations.kubernetes.following import FollowedPod, KubernetesPodTrigger
from tradewind.integrations.kubernetes.manifests import ENDED, Manifest
from tradewind.integrations.kubernetes.parts import OnFinishAction, OnKillAction
from tradewind.model.errors import ConflictError, UserError
from tradewind.operators.processes import exit_codes
from tradewind.sdk import timezone
from tradewind.sdk.arguments import as_list, choice
from tradewind.sdk.exceptions import (
    AirflowException,
    AirflowSkipException,
    AirflowTaskTerminated,
    AirflowTaskTimeout,
)
from tradewind.sdk.operator import FAILED_TRIGGER
from tradewind.sdk.sensor import defers

XCOM_FILE = f"{XCOM_FOLDER}/return.json"
_MESH_SIDECAR = "istio-proxy"  # it never ends by itself

log = logging.getLogger(__name__)


class KubernetesPodOperator(PodDefinition):
    """Creates a pod, or finds the one that a lost try left, relays its log and ends as it does."""

    POD_CHECKED_KEY = "already_checked"  # marks a pod whose outcome a try has taken

    def __init__(
        self,
        *,
        reattach_on_restart: bool = True,
        durable: bool | None = None,
        startup_timeout_seconds: float = 120,
        schedule_timeout_seconds: float | None = None,
        startup_check_interval_seconds: float = 5,
        base_container_status_polling_interval: float = 1,
        get_logs: bool = True,
        container_logs: Iterable[str] | str | bool | None = None,
        init_container_logs: Iterable[str] | str | bool | None = None,
        container_name_log_prefix_enabled: bool = True,
        log_formatter: Callable[[str, str], str] | None = None,
        log_events_on_startup: bool = True,
        log_events_on_failure: bool = False,
        log_pod_spec_on_failure: bool = True,
        skip_on_exit_code: int | Container[int] | None = None,
        on_finish_action: str = OnFinishAction.DELETE_POD,
        on_kill_action: str = OnKillAction.DELETE_POD,
        is_delete_operator_pod: bool | None = None,
        deferrable: bool | None = None,
        poll_interval: float = 2,
        logging_interval: float | None = None,
        callbacks: Any = None,
        progress_callback: Callable[[str], None] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if is_delete_operator_pod is not None:
            on_finish_action = OnFinishAction.DELETE_POD if is_delete_operator_pod else OnFinishAction.KEEP_POD
        self.on_finish_action = choice(OnFinishAction, "on_finish_action", on_finish_action)
        self.on_kill_action = choice(OnKillAction, "on_kill_action", on_kill_action)
        self.is_delete_operator_pod = self.on_finish_action == OnFinishAction.DELETE_POD
        self.reattach_on_restart = reattach_on_restart if durable is None else durable
        self.startup_timeout_seconds = startup_timeout_seconds
        self.schedule_timeout_seconds = schedule_timeout_seconds or startup_timeout_seconds
        self.startup_check_interval_seconds = startup_check_interval_seconds
        self.base_container_status_polling_interval = base_container_status_polling_interval
        self.get_logs, self.container_logs, self.init_container_logs = get_logs, container_logs, init_container_logs
        self.container_name_log_prefix_enabled, self.log_formatter = container_name_log_prefix_enabled, log_formatter
        self.log_events_on_startup, self.log_events_on_failure = log_events_on_startup, log_events_on_failure
        self.log_pod_spec_on_failure = log_pod_spec_on_failure
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)
        self.deferrable, self.poll_interval, self.logging_interval = defers(deferrable), poll_interval, logging_interval
        self.callbacks, self._progress_callback = as_list(callbacks), progress_callback
        self._followed: FollowedPod | None = None

    @cached_property
    def client(self) -> Any:
        client = self.hook.core_v1_client
        self._tell("on_sync_client_creation", client=client, operator=self)
        return client

    @property
    def pod(self) -> Any:
        """The `V1Pod` as it was last seen."""
        seen = self._followed and self._followed.seen
        return seen and cluster.model("V1Pod", seen, strict=False)

    def execute(self, context: Any) -> Any:
        request = self.pod_request_obj = self.build_pod_request_obj(context)
        self._announce("on_pod_manifest_created", context, pod_request=request)
        followed = self._get_or_create(manifests.plain(request), context)
        context["ti"].xcom_push("pod_name", followed.name)
        context["ti"].xcom_push("pod_namespace", followed.pods.namespace)
        self._announce("on_pod_creation", context)
        if self.deferrable:
            self._wait_deferred(followed, {})
        return self._see_through(followed, context, {})

    def trigger_reentry(self, context: Any, event: Any, namespace: str, name: str, logged: dict[str, str]) -> Any:
        followed = self._follow(namespace, name)
        with suppress(AirflowException):  # met again below, where the pod is cleaned up
            pod = followed.look()
            self._announce("on_operator_resuming", context, event=event)
            if not manifests.has_ended(pod, self.base_container_name):
                self._relay_logs(followed, pod, logged, follow=False)
                self._wait_deferred(followed, logged)
        return self._see_through(followed, context, logged)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Any) -> Any:
        if next_method == FAILED_TRIGGER:
            namespace = self.build_pod_request_obj(context).metadata.namespace
            for pod in self._left_behind(namespace, context):
                self._follow(namespace, pod["metadata"]["name"])
                self.on_kill()
        return super().resume_execution(next_method, next_kwargs, context)

    def on_kill(self) -> None:
        if self._followed and self.on_kill_action == OnKillAction.DELETE_POD:
            self._release(self._followed, delete=True)

    def _follow(self, namespace: str, name: str) -> FollowedPod:
        self._followed = FollowedPod(cluster.Pods(self.client, namespace), name, *self._timeouts())
        return self._followed

    def _timeouts(self) -> list[float]:
        return [self.schedule_timeout_seconds, self.startup_timeout_seconds]

    def _left_behind(self, namespace: str, context: Any) -> list[Manifest]:
        terms = [*map("=".join, self.identity(context).items()), f"!{self.POD_CHECKED_KEY}"]
        if context["ti"].map_index < 0:
            terms.append("!map_index")
        found = cluster.Pods(self.client, namespace).find(",".join(terms))["items"]
        return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]

    def _get_or_create(self, request: Manifest, context: Any) -> FollowedPod:
        namespace, name = request["metadata"]["namespace"], request["metadata"]["name"]
        for pod in self._left_behind(namespace, context) if self.reattach_on_restart else ():
            followed = self._follow(namespace, pod["metadata"]["name"])
            failed = manifests.phase(pod) == "Failed" or manifests.exit_code(pod, self.base_container_name)
            if not failed and not (self.do_xcom_push and manifests.has_ended(pod, XCOM_SIDECAR)):
                self.log.info(
                    "Reattaching to pod %s, of try %s.", followed.name, pod["metadata"]["labels"]["try_number"]
                )
                followed.seen = pod
                return followed
            self._release(followed, self._deletes(pod, succeeded=False))
        followed = self._follow(namespace, name)  # first, so that a stop during the request still deletes the pod
        self.log.info("Creating pod %s in namespace %s.", name, namespace)
        try:
            followed.seen = followed.pods.create(request)
        except ConflictError as error:
            followed.seen = followed.pods.get(name)  # ours, if the answer to an earlier request was lost
            if not request["metadata"]["labels"].items() <= followed.seen["metadata"].get("labels", {}).items():
                self._followed = None
                raise AirflowException(f"{error} Delete that pod, or set random_name_suffix=True.") from None
        return followed

    def _wait_deferred(self, followed: FollowedPod, logged: dict[str, str]) -> None:
        deletes = self.on_kill_action == OnKillAction.DELETE_POD
        trigger = KubernetesPodTrigger(
            self.hook_arguments,
            self.hook.conn_extras,
            followed.pods.namespace,
            followed.name,
            self.base_container_name,
            self._timeouts(),
            self.poll_interval,
            self.logging_interval,
            deletes,
        )
        where = {"namespace": followed.pods.namespace, "name": followed.name, "logged": logged}
        self.defer(trigger=trigger, method_name="trigger_reentry", kwargs=where)

    def _see_through(self, followed: FollowedPod, context: Any, logged: dict[str, str]) -> Any:
        try:
            result = self._outcome(followed, context, logged)
        except (AirflowTaskTerminated, AirflowTaskTimeout):
            raise  # `on_kill` decides what becomes of the pod
        except Exception as error:
            if not isinstance(error, AirflowSkipException):
                self._report(followed)
            self._clean_up(followed, context, succeeded=False)
            raise
        self._clean_up(followed, context, succeeded=True)
        return result

    def _outcome(self, followed: FollowedPod, context: Any, logged: dict[str, str]) -> Any:
        base, interval = self.base_container_name, self.base_container_status_polling_interval
        pod = followed.look()
        for name in _chosen(self.init_container_logs, pod["spec"].get("initContainers", [])):
            self._relay(followed, name, logged, follow=True)
        pod = followed.until(lambda pod: manifests.phase(pod) != "Pending", self.startup_check_interval_seconds)
        if self.log_events_on_startup:
            self._log_events(followed)
        self._announce("on_pod_starting", context)
        self._relay_logs(followed, pod, logged, follow=True)
        pod = followed.until(partial(manifests.has_ended, container=base), interval)
        if manifests.exit_code(pod, base) in self.skip_on_exit_code:
            raise AirflowSkipException(f"Container {base} exited with {manifests.exit_code(pod, base)}.")
        workers = [
            each["name"] for each in pod["spec"]["containers"] if each["name"] not in (XCOM_SIDECAR, _MESH_SIDECAR)
        ]
        if self.do_xcom_push or manifests.exit_code(pod, base) != 0:
            workers = [base]
        pod = followed.until(lambda pod: all(manifests.has_ended(pod, name) for name in workers), interval)
        self._announce("on_pod_completion", context)
        if manifests.phase(pod) == "Failed" or any(manifests.exit_code(pod, name) != 0 for name in workers):
            raise AirflowException(" ".join((f"Pod {followed.name} failed.", *manifests.troubles(pod))))
        return self._read_xcom(followed) if self.do_xcom_push else None

    def _relay_logs(self, followed: FollowedPod, pod: Manifest, logged: dict[str, str], follow: bool) -> None:
        if self.get_logs:
            for name in _chosen(self.container_logs or self.base_container_name, pod["spec"]["containers"]):
                self._relay(followed, name, logged, follow)

    def _relay(self, followed: FollowedPod, container: str, logged: dict[str, str], follow: bool) -> None:
        prefix = f"[{container}] " if self.container_name_log_prefix_enabled else ""
        pod = self.pod if self.callbacks else None
        for stamp, line in followed.output(container, logged.get(container, ""), follow):
            logged[container] = max(stamp, logged.get(container, ""))
            self.log.info("%s", self.log_formatter(container, line) if self.log_formatter else prefix + line)
            if self._progress_callback:
                self._progress_callback(line)
            if self.callbacks:
                details = {"container_name": container, "timestamp": timezone.parse(stamp), "pod": pod}
                self._tell("progress_callback", line=line, client=self.client, mode="sync", **details)

    def _read_xcom(self, followed: FollowedPod) -> Any:
        followed.until(lambda pod: manifests.has_started(pod, XCOM_SIDECAR) or manifests.phase(pod) in ENDED, 1)
        text = followed.pods.run(followed.name, XCOM_SIDECAR, "sh", "-c", f"[ ! -e {XCOM_FILE} ] || cat {XCOM_FILE}")
        try:
            return json.loads(text) if text.strip() else None
        except ValueError as error:
            raise AirflowException(f"{XCOM_FILE} in pod {followed.name} has to hold JSON: {error}.") from None

    def _report(self, followed: FollowedPod) -> None:
        if self.log_events_on_failure:
            self._log_events(followed)
        if self.log_pod_spec_on_failure and followed.seen:
            self.log.info("The pod: %s", json.dumps({part: followed.seen[part] for part in ("spec", "status")}))

    def _log_events(self, followed: FollowedPod) -> None:
        try:
            for event in followed.pods.events(followed.name):
                self.log.info("Event %s: %s", event.get("reason"), event.get("message"))
        except UserError as error:
            self.log.info("The pod's events cannot be read. %s", error)

    def _deletes(self, pod: Manifest | None, succeeded: bool) -> bool:
        if self.on_finish_action == OnFinishAction.DELETE_ACTIVE_POD:
            return not (pod and manifests.has_ended(pod, self.base_container_name))
        if self.on_finish_action == OnFinishAction.DELETE_SUCCEEDED_POD:
            return succeeded
        return bool(self.on_finish_action == OnFinishAction.DELETE_POD)

    def _clean_up(self, followed: FollowedPod, context: Any, succeeded: bool) -> None:
        self._announce("on_pod_teardown", context)
        self._release(followed, self._deletes(followed.seen, succeeded))
        self._announce("on_pod_cleanup", context)

    def _release(self, followed: FollowedPod, delete: bool) -> None:
        """The pod's work is done by now, so a fault here must not cause a retry."""
        try:
            if delete:
                self.log.info("Deleting pod %s.", followed.name)
                followed.pods.delete(followed.name)
                return
            followed.pods.label(followed.name, **{self.POD_CHECKED_KEY: "True"})
            if followed.seen and "running" in manifests.states(followed.seen).get(XCOM_SIDECAR, {}):
                followed.pods.run(followed.name, XCOM_SIDECAR, "touch", XCOM_READ)
        except UserError as error:
            self.log.warning("Pod %s could not be cleaned up. %s", followed.name, error)

    def _announce(self, moment: str, context: Any, **details: Any) -> None:
        if self.callbacks:
            subject = {} if "pod_request" in details else {"pod": self.pod}
            self._tell(moment, client=self.client, mode="sync", operator=self, context=context, **subject, **details)

    def _tell(self, moment: str, **details: Any) -> None:
        for callback in self.callbacks:
            if method := getattr(callback, moment, None):
                method(**details)


def _chosen(wanted: Iterable[str] | str | bool | None, containers: list[Manifest]) -> list[str]:
    names = [each["name"] for each in containers if each["name"] != XCOM_SIDECAR]
    if wanted is True:
        return names
    chosen = as_list(wanted or None)
    if unknown := [name for name in chosen if name not in names]:
        log.warning("The pod has no container %s to read the log of. It has: %s.", unknown[0], ", ".join(names))
    return [name for name in chosen if name in names]
