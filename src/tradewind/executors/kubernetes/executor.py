"""Creates the pods, tells the scheduler what befalls them, and clears them away."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from threading import Event, Thread

from tradewind.executors.kubernetes import worker_pod
from tradewind.executors.kubernetes.watching import Watch
from tradewind.executors.kubernetes.worker_pod import SECTION
from tradewind.executors.remote import Delivery, News, RemoteExecutor
from tradewind.integrations.kubernetes import cluster, manifests
from tradewind.integrations.kubernetes.cluster import Pods, UnavailableError
from tradewind.integrations.kubernetes.manifests import Manifest
from tradewind.model.errors import ConflictError, UserError
from tradewind.model.jobs import Result
from tradewind.settings import Settings

_LAUNCH = "tradewind-launch"
_KEPT = "tradewind-kept"  # takes a pod out of the watch
_TIME_TO_EXIT = 60  # for a worker whose launch is over

log = logging.getLogger(__name__)


class KubernetesExecutor(RemoteExecutor):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        worker_pod.site_template(settings)
        self._deletes = settings.getboolean(SECTION, "delete_worker_pods")
        self._deletes_failed = settings.getboolean(SECTION, "delete_worker_pods_on_failure")
        self._fatal_reasons = set(settings.words(SECTION, "worker_pod_pending_fatal_container_state_reasons"))
        self._pending_timeout = settings.getfloat(SECTION, "worker_pods_pending_timeout")
        # Sites may share a namespace. The database tells them apart, whatever its password and driver are today.
        database = re.sub(r"^.*?://(.*@)?|\?.*", "", settings.database_url)
        self._site = hashlib.sha256(database.encode()).hexdigest()[:16]
        policies = settings.config_folder / "airflow_local_settings.py"
        if policies.exists() and b"pod_mutation_hook" in policies.read_bytes():
            log.warning("pod_mutation_hook does not apply to workers' pods. Make its changes in pod_template_file.")
        self._watches: dict[str, Watch] = {}
        self._out: set[str] = set()
        self._told: dict[str, str] = {}  # the last thing that was said of each launch
        self._overdue_at: dict[str, float] = {}
        self._changed, self._closed = Event(), Event()

    def start(self, news: News, launches: Collection[str]) -> None:
        super().start(news, launches)
        settings = self.settings
        config, context = (settings.get(SECTION, key) or None for key in ("config_file", "cluster_context"))
        client = cluster.connect(
            in_cluster=settings.getboolean(SECTION, "in_cluster") and not config,
            config=config,
            context=context,
            verify_ssl=settings.getboolean(SECTION, "verify_ssl"),
            ca_file=settings.get(SECTION, "ssl_ca_cert"),
            keepalive=settings.getboolean(SECTION, "enable_tcp_keepalive"),
        )
        self._api = cluster.library().client.CoreV1Api(client)
        self._out = set(launches)
        for namespace in (
            settings.get(SECTION, "namespace"),
            *settings.words(SECTION, "multi_namespace_mode_namespace_list"),
        ):
            self._watch(namespace)
        Thread(target=self._tend, name="worker pods", daemon=True).start()

    def deliver(self, delivery: Delivery) -> None:
        launch = delivery.ticket.launch
        self._out.add(launch)
        try:
            pod = worker_pod.build(self.settings, delivery, {"tradewind-site": self._site, _LAUNCH: launch})
            namespace = pod["metadata"]["namespace"]
            with suppress(ConflictError):
                Pods(self._api, namespace, patience=0).create(pod)
            self._watch(namespace)
        except UnavailableError:
            raise
        except UserError as error:
            self.news.failed(launch, f"The task's pod cannot be created. {error}")

    def forget(self, launch: str, result: Result) -> None:
        now = time.monotonic()
        self._overdue_at = {each: at for each, at in self._overdue_at.items() if now < at + _TIME_TO_EXIT}
        self._overdue_at[launch] = now + _TIME_TO_EXIT
        self._out.discard(launch)
        self._told.pop(launch, None)
        self._changed.set()

    def close(self) -> None:
        self._closed.set()

    def _watch(self, namespace: str) -> None:
        if namespace not in self._watches:
            selector = f"tradewind-site={self._site},{_LAUNCH},!{_KEPT}"
            self._watches[namespace] = Watch(
                Pods(self._api, namespace, patience=0), selector, self._changed, self._closed
            )
            self._watches[namespace].start()

    def _tend(self) -> None:
        """Goes by the pods' state and not by events, so that whatever fails or is missed is put right next time."""
        while not self._closed.wait(0.05):
            self._changed.wait(1)
            self._changed.clear()
            for watch in list(self._watches.values()):
                while watch.gone:
                    self._review(watch.pods, watch.gone.pop(), gone=True)
                for pod in list(watch.known.values()):
                    self._review(watch.pods, pod, gone=False)

    def _review(self, pods: Pods, pod: Manifest, gone: bool) -> None:
        launch = pod["metadata"]["labels"][_LAUNCH]
        try:
            if self._closed.is_set():
                return
            if launch in self._out:
                self._report(pods, pod, launch, gone)
                return
            troubles = manifests.troubles(pod)
            if troubles and launch in self._overdue_at and manifests.has_started(pod, _worker(pod)):
                self.news.postscript(launch, " ".join((f"Pod {pod['metadata']['name']} was stopped.", *troubles)))
            if not gone and "deletionTimestamp" not in pod["metadata"]:
                self._clear_away(pods, pod, launch)
        except UserError as error:
            log.warning("Pod %s: %s", pod["metadata"]["name"], error)

    def _report(self, pods: Pods, pod: Manifest, launch: str, gone: bool) -> None:
        name, worker, troubles = pod["metadata"]["name"], _worker(pod), manifests.troubles(pod)
        deleted = gone or "deletionTimestamp" in pod["metadata"]
        pending = manifests.phase(pod) == "Pending"
        tell: Callable[[str, str], None]
        if deleted and not manifests.has_started(pod, worker):
            return  # the next delivery makes another, and no retry is used
        if manifests.exit_code(pod, worker) is not None or pod["status"].get("reason") == "Evicted":
            tell, verdict = self.news.died, "was deleted" if deleted else "has ended"
        elif manifests.phase(pod) == "Failed":  # its node may only be out of touch, so a claim has to run out
            tell, verdict = self.news.failed, "has failed"
        elif pending and manifests.waiting_reasons(pod) & self._fatal_reasons:
            tell, verdict = self.news.failed, "cannot start"
        elif pending and 0 < self._pending_timeout < manifests.seconds_since(pod["metadata"]["creationTimestamp"]):
            tell, verdict = self.news.failed, f"did not start within {self._pending_timeout:g} s"
        elif troubles or deleted:
            tell, verdict = self.news.waiting, "is waiting" if pending else "is being stopped"
        else:
            return
        text = " ".join((f"Pod {name} {verdict}.", *troubles))
        if self._told.get(launch) != text:
            self._told[launch] = text
            tell(launch, text + (_last_words(pods, pod) if manifests.exit_code(pod, worker) and not gone else ""))

    def _clear_away(self, pods: Pods, pod: Manifest, launch: str) -> None:
        name, worker = pod["metadata"]["name"], _worker(pod)
        if not manifests.has_ended(pod, worker):
            # A worker that runs learns from the API that its launch is over, and exits.
            if not manifests.has_started(pod, worker) or time.monotonic() > self._overdue_at.get(launch, float("inf")):
                pods.delete(name)
        elif self._deletes and (self._deletes_failed or manifests.exit_code(pod, worker) == 0):
            pods.delete(name)
        else:
            pods.label(name, **{_KEPT: "True"})


def _worker(pod: Manifest) -> str:
    """The container that was given the ticket. A mesh may have put another before it."""
    containers = pod["spec"]["containers"]
    return str(next((each for each in containers if "run-ticket" in each.get("args", ())), containers[0])["name"])


def _last_words(pods: Pods, pod: Manifest) -> str:
    """A worker that could not start or could not reach the API has said why only in its own output."""
    with suppress(UserError):
        if manifests.exit_code(pod, _worker(pod)) in (1, 2, 126, 127):
            return " Its last output: " + "".join(pods.log(pod["metadata"]["name"], _worker(pod), tail_lines=5))
    return ""
