"""A site with remote workers. They have a home and a DAG folder of their own, and no way to the database."""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from itertools import count

import psutil

from tests.services.database import accepts, free_port
from tests.site import PREAMBLE, Site
from tradewind.model.states import TaskState
from tradewind.service import snapshot
from tradewind.store import runs


class Cluster(ExitStack):
    """A subclass says how to set up one executor, and how to start a worker for it."""

    def __init__(self, folder, request):
        super().__init__()
        self.request = request
        self.site = self.enter_context(Site(folder / "site"))
        self.remote = self.enter_context(Site(folder / "worker"))  # whose `notes` the tasks write
        self.port = free_port()
        self.site.configure(api__port=self.port, core__dags_are_paused_at_creation=False)
        self.remote.configure(database__sql_alchemy_conn="none://")
        self.wait, self.notes, self.signal = self.site.wait, self.remote.notes, self.remote.signal
        self.workers = []
        self._numbers = count()

    def start(self):
        self.set_up()
        self.site.store  # it creates the schema
        self.scheduler = self.site.start()
        self.start_server()
        self.start_worker()
        self.wait(lambda: accepts(self.port))
        return self

    def set_up(self):
        raise NotImplementedError

    def start_worker(self, queue=None):
        raise NotImplementedError

    def start_server(self):
        self.server = self.site.spawn("webserver")

    def restart_scheduler(self, **settings):
        self.site.stop(self.scheduler)
        self.site.configure(**settings)
        self.scheduler = self.site.start()

    def kill_workers(self):
        """With all that runs under them, as when their machine is switched off."""
        processes = self.remote.processes()
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.Error):
                    action(process)
        self.workers.clear()

    def trigger(self, source, *, everywhere=True):
        """Start a run of a new DAG, whose tasks these lines define."""
        name = f"dag{next(self._numbers)}"
        lines = f"with DAG({name!r}, schedule=None, default_args=dict(retry_delay=timedelta(0))):\n    pass\n"
        margin = min(len(line) - len(line.lstrip()) for line in source.splitlines() if line.strip())
        lines += "".join(f"    {line[margin:]}\n" for line in source.splitlines())
        if everywhere:
            self.remote.write(f"{name}.py", PREAMBLE + lines)
        self.site.write(f"{name}.py", PREAMBLE + lines)
        return self.site.trigger(name)

    def copy_dags(self):
        shutil.copytree(self.site.dags, self.remote.dags, dirs_exist_ok=True)

    def task(self, run, task_id="t"):
        return self.wait(lambda: self.site.tasks(run).get(task_id))

    def reaches(self, run, state: TaskState, task_id="t"):
        return self.wait(lambda: (task := self.task(run, task_id)).state == state and task)

    def reason(self, run, task_id="t"):
        found = self.site.read(snapshot.why_waiting, self.site.read(runs.get, run.pk), self.task(run, task_id))
        return " ".join(reason.text for reason in found)

    def succeeds(self, run):
        assert self.site.finished(run).state == "success", self.site.tasks(run)


class Redis(Cluster):
    broker_fixture = "redis"

    def set_up(self):
        self.broker = self.request.getfixturevalue(self.broker_fixture)
        self.default = f"q{self.port}"  # other clusters use the same broker
        for each in (self.site, self.remote):
            each.configure(
                core__executor="CeleryExecutor,here:LocalExecutor",
                celery__broker_url=self.broker.url,
                celery__result_backend="db+postgresql://airflow:airflow@127.0.0.1:1/airflow",
                operators__default_queue=self.default,
            )

    def start_worker(self, queue=None):
        name = f"worker{next(self._numbers)}-{self.port}"
        options = ["-c", 4, "-H", name, "--without-mingle", *(["-q", queue] if queue else [])]
        self.workers.append(self.remote.spawn("celery", "worker", *options))
        return name


class RabbitMq(Redis):
    broker_fixture = "rabbitmq"


class DaskScheduler:
    def __init__(self, site, *options):
        self.site, self.options, self.port = site, options, free_port()
        self.start()

    def start(self):
        self.process = dask(self.site, "scheduler", "--port", self.port, *self.options)
        self.site.wait(lambda: accepts(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()


def dask(site, command, *options):
    addresses = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    with (site.home / "output").open("a") as output:
        arguments = [sys.executable, "-m", "dask", command, *map(str, [*addresses, *options])]
        site.schedulers.append(subprocess.Popen(arguments, env=site.env, cwd=site.home, stdout=output, stderr=output))
    return site.schedulers[-1]


class Dask(Cluster):
    """Over TLS, with one certificate for all."""

    def set_up(self):
        cert, key = self.site.home / "cert.pem", self.site.home / "key.pem"
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", key]
        subprocess.run(["openssl", "req", "-x509", *new_key, "-subj", "/CN=127.0.0.1", "-out", cert], check=True)
        self.tls = ["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
        self.broker = DaskScheduler(self.site, *self.tls)
        self.address = f"tls://127.0.0.1:{self.broker.port}"
        self.site.configure(core__executor="DaskExecutor,here:LocalExecutor", dask__cluster_address=self.address)
        self.site.configure(dask__tls_ca=cert, dask__tls_cert=cert, dask__tls_key=key)

    def start_worker(self, queue=None):
        options = ["--nthreads", 4, "--local-directory", self.remote.home, *self.tls]
        resources = ["--resources", f"{queue}=1"] if queue else []
        self.workers.append(dask(self.remote, "worker", self.address, *options, *resources))


class Kubernetes(Cluster):
    def set_up(self):
        self.kubernetes = self.request.getfixturevalue("kubernetes")
        self.namespace = self.kubernetes.namespace()
        variables = [{"name": name, "value": value} for name, value in self.remote.env.items() if "TRADEWIND" in name]
        template = self.site.home / "worker.yaml"
        template.write_text(json.dumps({"spec": {"containers": [{"name": "base", "image": "any", "env": variables}]}}))
        self.site.configure(
            core__executor="KubernetesExecutor,here:LocalExecutor",
            kubernetes_executor__config_file=self.kubernetes.kubeconfig(),
            kubernetes_executor__namespace=self.namespace,
            kubernetes_executor__pod_template_file=template,
        )

    def start_worker(self, queue=None):
        """Each task brings its own."""

    def pods(self, run, **labels):
        return self.kubernetes.pods(self.namespace, dag_id=run.dag_id, **labels)


BACKENDS = {"redis": Redis, "rabbitmq": RabbitMq, "dask": Dask, "kubernetes": Kubernetes}
