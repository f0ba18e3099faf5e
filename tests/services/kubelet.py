"""Stands in for a cluster's scheduler and its one node. Each container is a plain process on this machine.

Images are not used, except that one named `missing` cannot be pulled. A volume is a scratch folder, whose path
replaces the mount's wherever a command or a variable names that.
"""

import asyncio
import base64
import json
import os
import re
import signal
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

NODE = "stand-in"


def now(precision="seconds"):
    return datetime.now(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


class Container:
    def __init__(self, pod, spec):
        self.pod, self.spec = pod, spec
        self.state = {"waiting": {"reason": "ContainerCreating"}}
        self.lines, self.process, self.reason = [], None, None

    def status(self):
        fields = {"image": self.spec["image"], "imageID": "", "ready": "running" in self.state, "restartCount": 0}
        return {"name": self.spec["name"], "state": self.state, **fields}

    def localise(self, text):
        for mount in self.spec.get("volumeMounts", ()):
            text = text.replace(mount["mountPath"], str(self.pod.volumes[mount["name"]] / mount.get("subPath", "")))
        return text

    async def environment(self):
        variables = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(self.pod.folder)}
        for source in self.spec.get("envFrom", ()):
            kind, reference = next(iter(source.items()))
            variables |= await self.pod.data(kind, reference["name"])
        for variable in self.spec.get("env", ()):
            kind, reference = next(iter(variable.get("valueFrom", {None: None}).items()))
            if kind == "fieldRef":
                value = self.pod.metadata[reference["fieldPath"].removeprefix("metadata.")]
            elif kind:
                value = (await self.pod.data(kind, reference["name"]))[reference["key"]]
            else:
                value = expand(variable.get("value", ""), variables)
            variables[variable["name"]] = value
        return {name: self.localise(value) for name, value in variables.items()}

    async def run(self):
        """True if it succeeds. If it cannot start, it waits until it is cancelled."""
        try:
            if self.spec["image"] == "missing":
                return await self.stall("ErrImagePull", 'failed to pull image "missing": not found')
            variables = await self.environment()
        except KeyError as error:
            return await self.stall("CreateContainerConfigError", f"{error} not found")
        words = [
            self.localise(expand(word, variables)) for word in self.spec.get("command", []) + self.spec.get("args", [])
        ]
        self.process = await asyncio.create_subprocess_exec(
            *words, env=variables, cwd=self.pod.folder, stdout=-1, stderr=-2, start_new_session=True, limit=1 << 24
        )
        self.state = {"running": {"startedAt": now()}}
        reading = asyncio.create_task(self.read())
        try:
            await self.pod.report()
            family = set()
            while self.process.returncode is None:
                family |= self.limit_memory()
                await asyncio.sleep(0.05)
        finally:
            self.kill(*family)
        await reading
        code = self.process.returncode
        ending = {"exitCode": code if code >= 0 else 128 - code, "finishedAt": now()}
        self.state = {"terminated": ending | {"reason": self.reason or ("Error" if code else "Completed")}}
        await self.pod.report()
        return code == 0

    async def stall(self, reason, message):
        self.state = {"waiting": {"reason": reason, "message": message}}
        await self.pod.report()
        await asyncio.Future()

    async def read(self):
        async for line in self.process.stdout:
            self.lines.append((now("microseconds").encode(), line))

    def family(self):
        with suppress(psutil.Error):
            if self.process and self.process.returncode is None:
                return {main := psutil.Process(self.process.pid), *main.children(recursive=True)}
        return set()

    def limit_memory(self):
        family = self.family()
        if limit := re.fullmatch(r"(\d+)Mi", self.spec.get("resources", {}).get("limits", {}).get("memory", "")):
            with suppress(psutil.Error):
                if any(each.memory_info().rss > int(limit[1]) << 20 for each in family):
                    self.reason = "OOMKilled"
                    self.kill()
        return family

    def kill(self, *strays):
        for each in (*self.family(), *strays):
            with suppress(psutil.Error):
                each.kill()


def expand(text, variables):
    return re.sub(r"\$\((\w+)\)", lambda match: variables.get(match[1], match[0]), text)


class Pod:
    def __init__(self, kubelet, manifest):
        self.kubelet, self.metadata, self.spec = kubelet, manifest["metadata"], manifest["spec"]
        self.path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**self.metadata)
        self.folder = kubelet.folder / self.metadata["uid"]
        self.inits = [Container(self, each) for each in self.spec.get("initContainers", ())]
        self.mains = [Container(self, each) for each in self.spec["containers"]]
        self.volumes, self.verdict, self.stopping = {}, {}, None
        self.reporting = asyncio.Lock()
        self.life = asyncio.create_task(self.live())

    async def data(self, kind, name):
        secret = kind.startswith("secret")
        path = f"/api/v1/namespaces/{self.metadata['namespace']}/{'secrets' if secret else 'configmaps'}/{name}"
        if not (found := (await self.kubelet.call("GET", path)).get("data")):
            raise KeyError(name)
        return {key: base64.b64decode(value).decode() if secret else value for key, value in found.items()}

    async def live(self):
        if self.spec.get("nodeSelector"):
            why = {"reason": "Unschedulable", "message": "0/1 nodes are available: 1 didn't match the node selector."}
            return await self.patch(conditions=[{"type": "PodScheduled", "status": "False", **why}])
        binding = {"metadata": {"name": self.metadata["name"]}, "target": {"kind": "Node", "name": NODE}}
        await self.kubelet.call("POST", f"{self.path}/binding", json=binding)
        self.folder.mkdir()
        for volume in self.spec.get("volumes", ()):
            folder = self.volumes[volume["name"]] = Path(
                volume.get("hostPath", {}).get("path", self.folder / volume["name"])
            )
            folder.mkdir(exist_ok=True)
            for kind, key in (("secret", "secretName"), ("configMap", "name")):
                for name, text in (await self.data(kind, volume[kind][key])).items() if kind in volume else ():
                    (folder / name).write_text(text)
        for container in self.inits:
            if not await container.run():
                return None
        return await asyncio.gather(*(each.run() for each in self.mains))

    async def report(self):
        inits, mains = (
            [each.state.get("terminated", {}).get("exitCode") for each in group] for group in (self.inits, self.mains)
        )
        if any(inits) or None not in mains:
            phase = "Failed" if any(inits + mains) or self.verdict else "Succeeded"
        else:
            phase = "Pending" if any("waiting" in each.state for each in self.mains) else "Running"
        statuses = {
            "initContainerStatuses": [each.status() for each in self.inits],
            "containerStatuses": [each.status() for each in self.mains],
        }
        await self.patch(phase=phase, **statuses, **(self.verdict if phase == "Failed" else {}))

    async def patch(self, **status):
        async with self.reporting:
            kind = {"Content-Type": "application/strategic-merge-patch+json"}
            await self.kubelet.call("PATCH", f"{self.path}/status", data=json.dumps({"status": status}), headers=kind)

    async def stop(self, grace):
        if running := [each for each in self.inits + self.mains if "running" in each.state]:
            for container in running if grace else ():
                with suppress(ProcessLookupError):
                    container.process.send_signal(signal.SIGTERM)
            await asyncio.wait([self.life], timeout=grace)
            for container in running:
                container.kill()
            await asyncio.wait([self.life], timeout=2)
        self.life.cancel()

    async def evict(self, grace):
        self.verdict = {"reason": "Evicted", "message": "The node was low on resource: ephemeral-storage."}
        cause = {"reason": "TerminationByKubelet", "message": self.verdict["message"]}
        await self.patch(conditions=[{"type": "DisruptionTarget", "status": "True", **cause}])
        await self.stop(grace)

    async def delete(self, grace):
        await self.stop(grace)
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": self.metadata["uid"]}}
        await self.kubelet.call("DELETE", self.path, json=options)


class Kubelet:
    def __init__(self, folder, url, token, client_tls, server_tls):
        self.folder, self.server_tls, self.pods = folder, server_tls, {}
        self.options = {"base_url": url, "headers": {"Authorization": f"Bearer {token}"}}
        self.client_tls = client_tls

    async def start(self):
        self.session = aiohttp.ClientSession(**self.options, connector=aiohttp.TCPConnector(ssl=self.client_tls))
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self.serve_log)
        app.router.add_get("/exec/{namespace}/{pod}/{container}", self.serve_exec)
        self.runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, ssl_context=self.server_tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.runner.addresses[0][1]}},
        }
        await self.call("POST", "/api/v1/nodes", json={"metadata": {"name": NODE}, "status": status})
        self.watching = asyncio.create_task(self.watch())

    async def close(self):
        self.watching.cancel()
        await asyncio.gather(*(pod.stop(0) for pod in self.pods.values()))
        await self.runner.cleanup()
        await self.session.close()

    async def call(self, method, path, **options):
        """Waits for an API server that is restarting."""
        while True:
            with suppress(aiohttp.ClientError):
                async with self.session.request(method, path, **options) as response:
                    if response.status not in (403, 429) and response.status < 500:
                        return await response.json()
            await asyncio.sleep(0.1)

    async def watch(self):
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with self.session.get("/api/v1/pods?watch=1", raise_for_status=True) as response:
                    async for line in response.content:
                        self.notice(**json.loads(line))
            await asyncio.sleep(0.2)

    def notice(self, type, object):
        if type == "ERROR":
            return
        metadata = object["metadata"]
        if not (pod := self.pods.get(metadata["uid"])):
            pod = self.pods[metadata["uid"]] = Pod(self, object)
        if (type == "DELETED" or "deletionTimestamp" in metadata) and not pod.stopping:
            pod.stopping = asyncio.create_task(pod.delete(metadata.get("deletionGracePeriodSeconds", 0)))

    def pod(self, namespace, name):
        return next(pod for pod in reversed(self.pods.values()) if pod.path.endswith(f"/{namespace}/pods/{name}"))

    def container(self, request):
        pod = self.pod(request.match_info["namespace"], request.match_info["pod"])
        return next(each for each in pod.inits + pod.mains if each.spec["name"] == request.match_info["container"])

    async def serve_log(self, request):
        container, response = self.container(request), web.StreamResponse()
        await response.prepare(request)
        sent = max(0, len(container.lines) - int(request.query.get("tailLines", sys.maxsize)))
        with suppress(ConnectionError):
            while True:
                last = request.query.get("follow") != "true" or "terminated" in container.state
                for stamp, line in container.lines[sent:]:
                    await response.write(stamp + b" " + line if "timestamps" in request.query else line)
                    sent += 1
                if last:
                    break
                await asyncio.sleep(0.02)
        return response

    async def serve_exec(self, request):
        container = self.container(request)
        socket = web.WebSocketResponse(protocols=["v4.channel.k8s.io"])
        await socket.prepare(request)
        words = map(container.localise, request.query.getall("command"))
        process = await asyncio.create_subprocess_exec(*words, stdout=-1, stderr=-1)
        output, errors = await process.communicate()
        verdict = json.dumps({"status": "Failure" if process.returncode else "Success"}).encode()
        for channel, content in enumerate((output, errors, verdict), start=1):
            await socket.send_bytes(bytes([channel]) + content)
        await socket.close()
        return socket
