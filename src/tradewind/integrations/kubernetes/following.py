"""Following a pod that has been created: its start, its output and its end."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from tradewind.integrations.kubernetes import manifests
from tradewind.integrations.kubernetes.cluster import Pods, UnavailableError
from tradewind.integrations.kubernetes.hook import KubernetesHook
from tradewind.integrations.kubernetes.manifests import Manifest
from tradewind.model.errors import NotFoundError, UserError
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.triggers import PollingTrigger, pauses

# Other reasons can pass: a registry comes back, or a Secret is created.
_HOPELESS = {"InvalidImageName", "ErrImageNeverPull"}

log = logging.getLogger(__name__)


class FollowedPod:
    def __init__(self, pods: Pods, name: str, schedule_timeout: float, startup_timeout: float) -> None:
        self.pods, self.name = pods, name
        self._schedule_timeout, self._startup_timeout = schedule_timeout, startup_timeout
        self.seen: Manifest | None = None
        self._reported: list[str] = []

    def look(self) -> Manifest:
        """The pod as it is now. Raises if it has gone, or is not going to start in time."""
        try:
            pod = self.seen = self.pods.get(self.name)
        except NotFoundError:
            raise AirflowException(" ".join((f"Pod {self.name} was deleted as it ran.", *self._reported))) from None
        troubles = manifests.troubles(pod)
        for trouble in troubles:
            if trouble not in self._reported:
                log.warning("Pod %s: %s", self.name, trouble)
        self._reported = troubles
        if manifests.phase(pod) == "Pending" and (verdict := self._overdue(pod)):
            raise AirflowException(" ".join((f"Pod {self.name} {verdict}.", *troubles)))
        return pod

    def _overdue(self, pod: Manifest) -> str | None:
        if manifests.waiting_reasons(pod) & _HOPELESS:
            return "cannot start"
        if (scheduled := manifests.scheduled_at(pod)) is None:
            late = manifests.seconds_since(pod["metadata"]["creationTimestamp"]) > self._schedule_timeout
            return f"got no node within {self._schedule_timeout} s (schedule_timeout_seconds)" if late else None
        # An init container that is at work may take as long as it needs.
        at_work = any("running" in state for state in manifests.states(pod).values())
        ends = [
            state["terminated"].get("finishedAt") or ""
            for state in manifests.states(pod).values()
            if "terminated" in state
        ]
        late = not at_work and manifests.seconds_since(max([scheduled, *ends])) > self._startup_timeout
        return f"did not start within {self._startup_timeout} s (startup_timeout_seconds)" if late else None

    def until(self, condition: Callable[[Manifest], bool], interval: float) -> Manifest:
        waits = pauses(interval)
        while not condition(pod := self.look()):
            time.sleep(next(waits))
        return pod

    def output(self, container: str, after: str = "", follow: bool = True) -> Iterator[tuple[str, str]]:
        """Each line once, with its time, however often the connection breaks or the node rotates the log."""
        latest, repeats, waits = after, (1 << 62 if after else 0), pauses(5)
        while True:
            pod = self.look()
            last_reading = not follow or manifests.has_ended(pod, container)
            skipping, to_skip = True, repeats
            try:
                for stamp, text in (
                    self._read(container, not last_reading) if manifests.has_started(pod, container) else ()
                ):
                    if skipping and (stamp < latest or (stamp == latest and (to_skip := to_skip - 1) >= 0)):
                        continue
                    skipping = False
                    if stamp >= latest:
                        latest, repeats = stamp, repeats + 1 if stamp == latest else 1
                    yield stamp, text
            except UserError as error:  # a lost log is no reason to give up on the work
                log.warning("The log of container %s was interrupted. %s", container, error)
                last_reading |= not isinstance(error, UnavailableError)
            if last_reading:
                return
            time.sleep(next(waits))

    def _read(self, container: str, follow: bool) -> Iterator[tuple[str, str]]:
        for line in self.pods.log(self.name, container, follow=follow, timestamps=True):
            stamp, _, text = line.rstrip("\r\n").partition(" ")
            yield stamp, text


class KubernetesPodTrigger(PollingTrigger):
    """Fires when the container has ended or cannot start, or after `logging_interval`. The task then looks itself."""

    arguments = (
        "hook_arguments",
        "extras",
        "namespace",
        "name",
        "container",
        "timeouts",
        "poke_interval",
        "logging_interval",
        "deletes",
    )

    def __init__(
        self,
        hook_arguments: dict[str, Any],
        extras: dict[str, Any],  # the Connection's, as a trigger that is being stopped can no longer ask for them
        namespace: str,
        name: str,
        container: str,
        timeouts: list[float],
        poke_interval: float,
        logging_interval: float | None,
        deletes: bool,  # the pod, if the task is stopped
    ) -> None:
        super().__init__()
        self.hook_arguments, self.namespace, self.name, self.container = hook_arguments, namespace, name, container
        self.timeouts, self.poke_interval, self.logging_interval = timeouts, poke_interval, logging_interval
        self.deletes = deletes
        self._hook = KubernetesHook(**hook_arguments)
        self.extras = self._hook.conn_extras = extras
        self._since = time.monotonic()

    def check(self) -> bool | None:
        try:
            pod = FollowedPod(self._hook.pods(self.namespace), self.name, *self.timeouts).look()
        except AirflowException:
            return True
        log_is_due = self.logging_interval and time.monotonic() - self._since > self.logging_interval
        return True if log_is_due or manifests.has_ended(pod, self.container) else None

    async def on_kill(self) -> None:
        import asyncio

        if self.deletes:
            await asyncio.to_thread(lambda: self._hook.pods(self.namespace).delete(self.name))
