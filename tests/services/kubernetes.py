"""A throwaway cluster: the real API server and etcd, and the stand-in of `kubelet.py`."""

import asyncio
import json
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from tests.services.database import free_port, require
from tests.site import PATIENCE

TOOLS = Path(__file__).parents[2] / ".tools" / "bin"  # where .ci/run installs them
TOKEN = "test-admin"


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes, self._numbers = folder, {}, count()
        self.programs = {name: require(name, TOOLS) for name in ("etcd", "kube-apiserver", "openssl")}
        self.port, *etcd_ports = (free_port() for _ in range(3))
        self.url = f"https://127.0.0.1:{self.port}"
        self.etcd, self.etcd_peer = (f"http://127.0.0.1:{port}" for port in etcd_ports)

    def start(self, cleanup):
        from tests.services.kubelet import Kubelet

        subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
        request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem", "-out", "cert.pem", *subject]
        subprocess.run([self.programs["openssl"], *request], cwd=self.folder, check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text(f"{TOKEN},admin,admin,system:masters\n")
        trust = ssl.create_default_context(cafile=self.folder / "cert.pem")
        options = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "timeout": PATIENCE, "trust_env": False}
        self.api = cleanup.enter_context(httpx.Client(base_url=self.url, verify=trust, **options))
        cleanup.callback(lambda: [self.kill(name) for name in self.processes])
        self._spawn(
            "etcd",
            *(f"--{flag}={self.etcd}" for flag in ("listen-client-urls", "advertise-client-urls")),
            *(f"--{flag}={self.etcd_peer}" for flag in ("listen-peer-urls", "initial-advertise-peer-urls")),
            f"--initial-cluster=default={self.etcd_peer}",
        )
        self.start_api_server()

        identity = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        identity.load_cert_chain(self.folder / "cert.pem", self.folder / "key.pem")
        self.kubelet, self._loop = Kubelet(self.folder, self.url, TOKEN, trust, identity), asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        cleanup.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        self._on_node(self.kubelet.start())
        cleanup.callback(lambda: self._on_node(self.kubelet.close()))

    def start_api_server(self):
        process = self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            f"--secure-port={self.port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--tls-cert-file=cert.pem",
            "--tls-private-key-file=key.pem",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--service-account-key-file=key.pem",
            "--service-account-signing-key-file=key.pem",
            "--disable-admission-plugins=ServiceAccount",
            "--kubelet-preferred-address-types=InternalIP",
            # Otherwise the stand-in would have to speak SPDY.
            "--feature-gates=TranslateStreamCloseWebsocketRequests=false",
        )
        while True:
            assert process.poll() is None, (self.folder / "kube-apiserver.log").read_text()[-3000:]
            with suppress(httpx.TransportError):
                if self.api.get("/readyz").is_success:
                    return
            time.sleep(0.1)

    def _spawn(self, name, *flags):
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [self.programs[name], *flags], cwd=self.folder, stdout=log, stderr=log
            )
        return self.processes[name]

    def kill(self, name):
        self.processes[name].kill()
        self.processes[name].wait()

    def _on_node(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(PATIENCE)

    def create(self, manifest, namespace=None, **parameters):
        version, kind = manifest.get("apiVersion", "v1"), manifest["kind"]
        group = "/api/v1" if version == "v1" else f"/apis/{version}"
        scope = f"/namespaces/{namespace}" if namespace and kind != "Namespace" else ""
        response = self.api.post(
            f"{group}{scope}/{kind.lower()}s", json=manifest, params={"fieldValidation": "Strict", **parameters}
        )
        assert response.is_success, response.text
        return response

    def namespace(self):
        name = f"test{next(self._numbers)}"
        self.create({"kind": "Namespace", "metadata": {"name": name}})
        return name

    def kubeconfig(self, token=TOKEN):
        path = self.folder / f"kubeconfig{next(self._numbers)}"
        config = {
            "clusters": [{"name": "test", "cluster": {"server": self.url, "certificate-authority": "cert.pem"}}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        path.write_text(json.dumps(config))
        return path

    def pods(self, namespace, **labels):
        selector = {"labelSelector": ",".join(map("=".join, labels.items()))}
        return self.api.get(f"/api/v1/namespaces/{namespace}/pods", params=selector).raise_for_status().json()["items"]

    def delete(self, pod):
        self.api.delete("/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])).raise_for_status()

    def evict(self, pod, grace=0):
        self._on_node(self.kubelet.pods[pod["metadata"]["uid"]].evict(grace))


@pytest.fixture(scope="session")
def kubernetes(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("kubernetes"))
    with ExitStack() as cleanup:
        cluster.start(cleanup)
        yield cluster
