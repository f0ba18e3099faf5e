"""Tasks whose function runs in another Python interpreter: an existing one, or a virtual environment built for it."""

from __future__ import annotations

import inspect
import os
import shutil
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import date
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from lazy_object_proxy import Proxy  # type: ignore[import-untyped]

from tradewind.operators import interpreter_script
from tradewind.operators.environments import Recipe, environment
from tradewind.operators.processes import SubprocessHook, ending, exit_codes, working_directory
from tradewind.operators.python import BranchPythonOperator, PythonOperator
from tradewind.sdk import site
from tradewind.sdk.exceptions import AirflowException, AirflowSkipException
from tradewind.sdk.hook import BaseHook
from tradewind.sdk.xcom import LazyXComSequence

if TYPE_CHECKING:
    from tradewind.sdk.context import Context

SERIALIZERS = ("pickle", "cloudpickle", "dill")
OWN_FOLDER = Path(__file__).parents[1]


class InterpreterOperator(PythonOperator):
    """Sends a function's source and arguments to another interpreter, and brings its result back.

    `expect_airflow` only decides whether Airflow warns, so it has nothing to decide here.
    """

    def __init__(
        self,
        *,
        python_callable: Callable[..., Any],
        serializer: str | None = None,
        string_args: Iterable[str] | None = None,
        expect_airflow: bool = True,
        skip_on_exit_code: int | Container[int] | None = None,
        env_vars: Mapping[str, str] | None = None,
        inherit_env: bool = True,
        use_dill: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(python_callable=python_callable, **kwargs)
        plain = inspect.isfunction(python_callable) and not hasattr(python_callable, "__wrapped__")
        if not plain or python_callable.__name__ == "<lambda>" or inspect.isgeneratorfunction(python_callable):
            raise ValueError(
                f"Task {self.task_id!r} sends its function's source to another interpreter, so it needs a plain `def`: "
                "no lambda, method, generator or wrapping decorator."
            )
        self.serializer = serializer or ("dill" if use_dill else "pickle")
        if self.serializer not in SERIALIZERS or (use_dill and self.serializer != "dill"):
            raise AirflowException(
                f"Task {self.task_id!r} has serializer={serializer!r}. Use one of {SERIALIZERS}, without use_dill."
            )
        self.string_args = string_args or []
        self.expect_airflow = expect_airflow
        self.skip_on_exit_code = exit_codes(skip_on_exit_code)
        self.env_vars = env_vars
        self.inherit_env = inherit_env

    @cached_property
    def subprocess_hook(self) -> SubprocessHook:
        return SubprocessHook()

    def on_kill(self) -> None:
        self.subprocess_hook.send_sigterm()

    def interpreter(self) -> AbstractContextManager[str]:
        """The path of a Python that exists for as long as the context is open."""
        raise NotImplementedError

    def determine_kwargs(self, context: Context) -> Mapping[str, Any]:
        """Of the context, only plain values can leave this process."""
        wanted = {name: _settled(value) for name, value in super().determine_kwargs(context).items()}
        for name in [name for name in wanted if name not in self.op_kwargs]:
            if name in ("params", "templates_dict") and wanted[name] is not None:
                wanted[name] = dict(wanted[name])
            elif not isinstance(wanted[name], str | int | date | None):
                del wanted[name]
                parameter = inspect.signature(self.python_callable).parameters.get(name)
                if parameter and parameter.default is parameter.empty:
                    raise AirflowException(
                        f"The function asks for {name!r}, which cannot be sent to another interpreter. Pass what it "
                        "needs as an argument, with a template such as '{{ ti.try_number }}'."
                    )
        return wanted

    def execute_callable(self) -> Any:
        serializer = import_module(self.serializer)
        call = portable_call(self.python_callable, self.op_args, self.op_kwargs, self.string_args)
        with working_directory() as scratch:
            folder = Path(scratch)
            interpreter_script.dump(serializer, call, folder / "call")
            script = shutil.copy(interpreter_script.__file__, folder)
            with self.interpreter() as python:
                command = [python, "-u", str(script), self.serializer]
                result = self.subprocess_hook.run_command(command, env=self._variables(), cwd=os.curdir)
            if result.exit_code in self.skip_on_exit_code:
                raise AirflowSkipException(f"The interpreter {ending(result.exit_code)}, which means skip.")
            if result.exit_code:
                cause = (folder / "error").read_text("utf-8") if (folder / "error").exists() else result.output
                raise AirflowException(f"The interpreter {ending(result.exit_code)}: {cause}")
            # There is none after `sys.exit(0)`.
            return interpreter_script.load(serializer, folder / "result") if (folder / "result").exists() else None

    def _variables(self) -> dict[str, str]:
        variables = dict(os.environ) if self.inherit_env else {}
        # The shim's `airflow` needs Tradewind, which is not installed there, and would hide an Airflow that is.
        folders = variables.pop("PYTHONPATH", "").split(os.pathsep)
        if kept := [folder for folder in folders if folder and OWN_FOLDER not in Path(folder).parents]:
            variables["PYTHONPATH"] = os.pathsep.join(kept)
        return variables | dict(self.env_vars or {})


class ExternalPythonOperator(InterpreterOperator):
    """Runs a function in an interpreter that is already installed."""

    template_fields: Sequence[str] = (*PythonOperator.template_fields, "python")

    def __init__(self, *, python: str, expect_pendulum: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not python:
            raise ValueError(f"Task {self.task_id!r} has python={python!r}. Give the path of an interpreter.")
        self.python = python
        self.expect_pendulum = expect_pendulum

    def interpreter(self) -> AbstractContextManager[str]:
        path = Path(self.python)
        if not (path.is_absolute() and path.is_file()):
            raise ValueError(f"python is {str(path)!r}. Give the absolute path of an interpreter on this machine.")
        return nullcontext(str(path))


class PythonVirtualenvOperator(InterpreterOperator):
    """Runs a function in a virtual environment that is built for it."""

    template_fields: Sequence[str] = (
        *PythonOperator.template_fields,
        "requirements",
        "index_urls",
        "index_urls_from_connection_ids",
        "venv_cache_path",
    )
    template_ext: Sequence[str] = (".txt",)

    def __init__(
        self,
        *,
        requirements: Iterable[str] | str | None = None,
        python_version: str | int | None = None,
        system_site_packages: bool = True,
        pip_install_options: Iterable[str] | None = None,
        index_urls: Iterable[str] | str | None = None,
        index_urls_from_connection_ids: Iterable[str] | str | None = None,
        venv_cache_path: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(python_version, float):
            raise AirflowException(
                f"Task {self.task_id!r} has python_version={python_version}. Write it as text: as numbers, 3.10 and "
                "3.1 are the same."
            )
        self.requirements = _listed(requirements)
        self.python_version = python_version
        self.system_site_packages = system_site_packages
        self.pip_install_options = _listed(pip_install_options)
        self.index_urls = None if index_urls is None else _listed(index_urls)
        self.index_urls_from_connection_ids = _listed(index_urls_from_connection_ids)
        self.venv_cache_path = venv_cache_path

    @contextmanager
    def interpreter(self) -> Iterator[str]:
        indexes = self.index_urls
        if self.index_urls_from_connection_ids:
            indexes = [*(indexes or ()), *map(_index_url, self.index_urls_from_connection_ids)]
        requirements = [line for text in self.requirements for line in text.splitlines()]
        if self.serializer != "pickle":
            requirements.append(f"{self.serializer}=={import_module(self.serializer).__version__}")
        recipe = Recipe(
            python=str(self.python_version) if self.python_version else None,
            requirements=requirements,
            system_site_packages=self.system_site_packages,
            options=self.pip_install_options,
            indexes=indexes,
        )
        with environment(recipe, self.venv_cache_path, self.subprocess_hook) as python:
            yield str(python)


class BranchExternalPythonOperator(BranchPythonOperator, ExternalPythonOperator):
    pass


class BranchPythonVirtualenvOperator(BranchPythonOperator, PythonVirtualenvOperator):
    pass


def portable_call(
    function: Callable[..., Any], args: Iterable[Any], kwargs: Mapping[str, Any], string_args: Iterable[str] = ()
) -> dict[str, Any]:
    """What `interpreter_script.perform` takes."""
    return {
        "source": inspect.getsource(function),
        "file": function.__code__.co_filename,
        "line": function.__code__.co_firstlineno,
        "args": [_settled(value) for value in args],
        "kwargs": {name: _settled(value) for name, value in kwargs.items()},
        "string_args": [str(value) for value in string_args],
    }


def _listed(value: Any) -> Any:
    """A list of what was given. An XComArg stays as it is, to be resolved with the templates."""
    if isinstance(value, str):
        return [value]
    return list(value or ()) if isinstance(value, list | tuple | set | frozenset | Iterator | None) else value


def _settled(value: Any) -> Any:
    """Some values are fetched on demand, which the other interpreter cannot do."""
    if type(value) is Proxy:
        return value.__wrapped__
    return list(value) if isinstance(value, LazyXComSequence) else value


def _index_url(conn_id: str) -> str:
    connection = BaseHook.get_connection(conn_id)
    if not connection.host:
        raise AirflowException(f"Connection {conn_id!r} has no host. Put the URL of the package index there.")
    url = urlsplit(connection.host)
    if connection.login:
        password = quote(connection.password or "", safe="")
        site.hide(password)
        url = url._replace(netloc=f"{quote(connection.login, safe='')}:{password}@{url.netloc.rpartition('@')[2]}")
    return url.geturl()
