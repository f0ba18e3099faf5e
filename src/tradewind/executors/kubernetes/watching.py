"""A copy of a namespace's pods, which a watch keeps up to date."""

import logging
from threading import Event, Thread

from tradewind.integrations.kubernetes.cluster import Pods
from tradewind.integrations.kubernetes.manifests import Manifest
from tradewind.model.errors import UserError

_PAUSE = 1

log = logging.getLogger(__name__)


class Watch(Thread):
    def __init__(self, pods: Pods, selector: str, changed: Event, closed: Event) -> None:
        super().__init__(name=f"pods in {pods.namespace}", daemon=True)
        self.pods, self._selector, self._changed, self._closed = pods, selector, changed, closed
        self.known: dict[str, Manifest] = {}  # by name
        self.gone: list[Manifest] = []  # as each was last seen, until someone takes it
        self._version: str | None = None

    def run(self) -> None:
        complaint = None
        while not self._closed.is_set():
            try:
                self._follow(self._version or self._list())
                complaint = None
            except UserError as error:
                if complaint != (complaint := str(error)):
                    log.warning("The pods in namespace %s cannot be watched for now. %s", self.pods.namespace, error)
            self._closed.wait(_PAUSE)

    def _list(self) -> str:
        listing = self.pods.find(self._selector)
        before, self.known = self.known, {pod["metadata"]["name"]: pod for pod in listing["items"]}
        self.gone.extend(pod for name, pod in before.items() if name not in self.known)
        self._version = version = str(listing["metadata"]["resourceVersion"])
        self._changed.set()
        return version

    def _follow(self, version: str) -> None:
        for event in self.pods.changes(self._selector, version):
            kind, pod = event["type"], event["object"]
            if kind == "ERROR" or self._closed.is_set():  # the server no longer remembers that version
                self._version = None
                return
            self._version = pod["metadata"]["resourceVersion"]
            if kind == "DELETED":
                self.known.pop(pod["metadata"]["name"], None)
                self.gone.append(pod)
            elif kind != "BOOKMARK":
                self.known[pod["metadata"]["name"]] = pod
            self._changed.set()
