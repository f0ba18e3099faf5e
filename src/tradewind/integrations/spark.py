"""Running a Spark application through `spark-submit`."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sysconfig
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from tempfile import NamedTemporaryFile
from typing import Any

from tradewind.model.errors import missing_extra
from tradewind.operators.processes import ending
from tradewind.sdk.arguments import InvalidValue, as_list, not_supported
from tradewind.sdk.connection import Connection, InvalidConnection
from tradewind.sdk.exceptions import AirflowException, AirflowNotFoundException
from tradewind.sdk.operator import BaseOperator
from tradewind.sdk.sensitive import mask_secret

DEFAULT_CONNECTION = "spark_default"
# Whoever may edit a Connection must not thereby choose a program for the workers to run.
_PROGRAMS = ("spark-submit", "spark2-submit", "spark3-submit")
# Arguments that spark-submit has under the same name, with dashes.
_OPTIONS = (
    *("properties_file", "files", "py_files", "archives", "driver_class_path", "jars", "packages", "exclude_packages"),
    *("repositories", "num_executors", "total_executor_cores", "executor_cores", "executor_memory", "driver_memory"),
    *("proxy_user", "name"),
)
# What spark-submit prints about a driver that runs elsewhere.
_YARN_APPLICATION = re.compile(r"Submitted application (application_\d+_\d+)")
_DRIVER_POD = re.compile(r"submission ID (\S+:\S+)")
_DRIVER_FAILED = re.compile(r"^\s*phase: Failed")


class SparkSubmitOperator(BaseOperator):
    """Submits to the master that the Connection names, and waits. Arguments win over the Connection's extras."""

    template_fields: Sequence[str] = (
        *("application", "conf", "files", "py_files", "jars", "driver_class_path", "packages", "exclude_packages"),
        *("keytab", "principal", "proxy_user", "name", "application_args", "env_vars", "properties_file"),
    )
    ui_color = "#ff9933"

    def __init__(
        self,
        *,
        application: str = "",
        conf: Mapping[str, Any] | None = None,
        conn_id: str = DEFAULT_CONNECTION,
        files: str | None = None,
        py_files: str | None = None,
        archives: str | None = None,
        driver_class_path: str | None = None,
        jars: str | None = None,
        java_class: str | None = None,
        packages: str | None = None,
        exclude_packages: str | None = None,
        repositories: str | None = None,
        total_executor_cores: int | None = None,
        executor_cores: int | None = None,
        executor_memory: str | None = None,
        driver_memory: str | None = None,
        keytab: str | None = None,
        principal: str | None = None,
        proxy_user: str | None = None,
        name: str = "arrow-spark",
        num_executors: int | None = None,
        status_poll_interval: int = 1,  # only for a standalone cluster's own driver, which is refused
        application_args: Sequence[Any] | None = None,
        env_vars: Mapping[str, Any] | None = None,
        verbose: bool = False,
        spark_binary: str | None = None,
        properties_file: str | None = None,
        yarn_queue: str | None = None,
        deploy_mode: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.application, self.application_args, self.java_class = application, application_args, java_class
        self.conn_id, self.spark_binary, self.name, self.verbose = conn_id, spark_binary, name, verbose
        self.conf, self.properties_file, self.env_vars = conf, properties_file, env_vars
        self.files, self.py_files, self.archives = files, py_files, archives
        self.jars, self.driver_class_path = jars, driver_class_path
        self.packages, self.exclude_packages, self.repositories = packages, exclude_packages, repositories
        self.num_executors, self.total_executor_cores = num_executors, total_executor_cores
        self.executor_cores, self.executor_memory, self.driver_memory = executor_cores, executor_memory, driver_memory
        self.keytab, self.principal, self.proxy_user = keytab, principal, proxy_user
        self.yarn_queue, self.deploy_mode = yarn_queue, deploy_mode
        self._process: subprocess.Popen[str] | None = None
        self._stop_driver: list[str] = []  # the command for that, once a driver is known to run elsewhere

    def render_template_fields(self, context: Mapping[str, Any], jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)
        mask_secret({**(self.conf or {}), **(self.env_vars or {})})
        for word, following in pairwise([*map(str, as_list(self.application_args)), ""]):
            name, equals, value = word.partition("=")
            if equals or name.startswith("-"):
                mask_secret(value if equals else following, name)

    def execute(self, context: Any) -> None:
        if not self.application:
            raise InvalidValue(f"Task {self.task_id!r} has no application. Give the path of a .py or .jar file.")
        connection = self._connection()
        master, extras = _master(connection), connection.extra_dejson
        deploy_mode = self.deploy_mode or extras.get("deploy-mode")
        conf = self._conf(master, extras)
        in_cluster = (deploy_mode or conf.get("spark.submit.deployMode")) == "cluster"
        if in_cluster and master.startswith("spark://"):  # spark-submit would succeed as soon as the driver is accepted
            not_supported(
                "deploy_mode='cluster' on a standalone master",
                "Use 'client', or run: tradewind providers install apache-spark",
            )
        program = self._program(connection)
        with _keytab(self.keytab, extras.get("keytab")) as keytab:
            options = {name.replace("_", "-"): getattr(self, name) for name in _OPTIONS} | {
                "class": self.java_class,
                "keytab": keytab,
                "principal": self.principal or extras.get("principal"),
                "queue": self.yarn_queue or extras.get("queue"),
                "deploy-mode": deploy_mode,
            }
            submit = [program, "--master", master]
            for key, value in conf.items():
                submit += ["--conf", f"{key}={value}"]
            command = [*submit, *(["--verbose"] if self.verbose else [])]
            for name, value in options.items():
                command += [f"--{name}", ",".join(map(str, as_list(value)))] if value else []
            command += map(str, [self.application, *as_list(self.application_args)])
            self._follow(command, submit if in_cluster else None)

    def _connection(self) -> Connection:
        try:
            return Connection.get(self.conn_id)
        except AirflowNotFoundException:
            if self.conn_id != DEFAULT_CONNECTION:
                raise
            return Connection(self.conn_id, "spark", host="yarn")

    def _conf(self, master: str, extras: dict[str, Any]) -> dict[str, Any]:
        conf = {"spark.kubernetes.namespace": extras["namespace"]} if extras.get("namespace") else {}
        for kind, prefix in (("yarn", "spark.yarn.appMasterEnv"), ("k8s", "spark.kubernetes.driverEnv")):
            if master.startswith(kind):
                conf |= {f"{prefix}.{name}": value for name, value in (self.env_vars or {}).items()}
        return conf | dict(self.conf or {})

    def _program(self, connection: Connection) -> str:
        extras = connection.extra_dejson
        name = self.spark_binary or extras.get("spark-binary") or _PROGRAMS[0]
        if extras.get("spark-home") or not (self.spark_binary or name in _PROGRAMS):
            fault = f"it cannot have a spark-home, or a spark-binary other than {', '.join(_PROGRAMS)}"
            raise InvalidConnection(self.conn_id, f"{fault}. Put Spark on PATH, or give the task spark_binary")
        if not (found := shutil.which(name, path=self._environment()["PATH"])):
            raise missing_extra("Spark", "spark", ImportError(f"there is no {name} on PATH"))
        return found

    def _environment(self) -> dict[str, str]:
        environment = os.environ | {name: str(value) for name, value in (self.env_vars or {}).items()}
        path = environment.get("PATH", os.defpath)
        if not shutil.which(self.spark_binary or _PROGRAMS[0], path=path):
            # The extra's spark-submit is beside this interpreter, and asks the first `python3` where Spark is.
            path = os.pathsep.join([sysconfig.get_path("scripts"), path])
        return environment | {"PATH": path}

    def _follow(self, command: list[str], submit: list[str] | None) -> None:
        """`submit` is the start of the command, if the driver runs in the cluster."""
        self.log.info("Running %s", shlex.join(command))
        process = self._process = subprocess.Popen(
            command,
            env=self._environment(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="backslashreplace",
            start_new_session=True,
        )
        assert process.stdout is not None
        driver_failed = False
        for line in process.stdout:
            if submit and (match := _YARN_APPLICATION.search(line)):
                self._stop_driver = ["yarn", "application", "-kill", match[1]]
            elif submit and (match := _DRIVER_POD.search(line)):
                self._stop_driver = [*submit, "--kill", match[1]]
            driver_failed |= bool(submit and _DRIVER_FAILED.match(line))  # on Kubernetes the exit code is 0 anyway
            self.log.info("%s", line.rstrip())
        process.stdout.close()
        if (code := process.wait()) or driver_failed:
            fault = f"spark-submit {ending(code)}" if code else "The driver's pod failed"
            raise AirflowException(f"{fault}. The log above has Spark's output.")

    def on_kill(self) -> None:
        if self._process:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGTERM)
        if self._stop_driver:
            subprocess.run(self._stop_driver, env=self._environment(), check=True)


def _master(connection: Connection) -> str:
    host = connection.host or ""
    if "://" not in host and (connection.port or connection.conn_type == "k8s"):  # a URI's scheme became the type
        host = f"{connection.conn_type}://{host}"
    elif host.startswith("http"):
        host = f"k8s://{host}"
    if not host:
        raise InvalidConnection(connection.conn_id, "its host must name a master, such as local[*] or yarn")
    return f"{host}:{connection.port}" if connection.port else host


@contextmanager
def _keytab(path: str | None, encoded: str | None) -> Iterator[str | None]:
    """A task gives a keytab's path, and a Connection its content in base64."""
    if path or not encoded:
        yield path
        return
    with NamedTemporaryFile(suffix=".keytab") as file:
        file.write(b64decode(encoded))
        file.flush()
        yield file.name
