"""Permissive stand-ins for what a DAG file needs besides Tradewind, so that it runs on to whatever would stop it next.

They replace missing libraries and providers, Variables, Connections and environment variables, and nothing of
Airflow's core.
"""

import builtins
import os
import sys
from abc import ABCMeta
from importlib.machinery import ModuleSpec
from types import ModuleType

from tradewind import BaseOperator, BaseSensorOperator, Connection, Variable
from tradewind.compat.hook import Finder
from tradewind.operators import decorators
from tradewind.sdk import hook, secrets
from tradewind.sdk.default_args import argument_names
from tradewind.sdk.wiring import DependencyMixin


class Lenient:
    """Any attribute, item or combination of it is another of its kind."""

    def __getattr__(self, name):
        if name.startswith("__") or name in ("template_fields", "openapi_types", "next_dagrun_info"):
            raise AttributeError(name)
        return Anything()

    def _another(self, *_):
        return Anything()

    __getitem__ = __or__ = __ror__ = __truediv__ = __setitem__ = __enter__ = _another

    def __exit__(self, *_):
        pass


class LenientClass(Lenient, ABCMeta):
    pass


class Anything(Lenient, DependencyMixin, str, metaclass=LenientClass):
    """It is also the text "1", which passes for a name, a number, a path and JSON."""

    roots = leaves = ()

    def __iter__(self):
        yield self

    def __new__(cls, *args, **kwargs):
        return super().__new__(cls, "1")

    def __init__(self, *args, **kwargs):
        pass

    def __init_subclass__(cls, **kwargs):
        pass

    def __call__(self, *args, **kwargs):
        return args[0] if len(args) == 1 and callable(args[0]) else self  # as a decorator, it changes nothing


def operator(name):
    """An operator whose base arguments are checked by Tradewind, and which takes any others."""
    base = BaseSensorOperator if "Sensor" in name else BaseOperator
    known = argument_names(base)

    def construct(self, **kwargs):
        vars(self).update({key: kwargs.pop(key) for key in kwargs.keys() - known})
        base.__init__(self, **kwargs)

    def partial(cls, **kwargs):
        task = cls(**kwargs)
        task.expand = task.expand_kwargs = lambda *_, **__: task
        return task

    return type(name, (base,), {"__init__": construct, "partial": classmethod(partial)})


class Module(ModuleType):
    def __getattr__(self, name):
        if name == "__all__":  # `import *` gets every name that the importer uses and does not have
            importer = sys._getframe(1)
            known = importer.f_globals | vars(builtins)
            return [each for each in importer.f_code.co_names if each[0] != "_" and each not in known]
        if name.startswith("__"):
            raise AttributeError(name)
        if name[0].islower():
            made = Module(f"{self.__name__}.{name}")
        elif name.endswith(("Operator", "Sensor", "SensorAsync")):
            made = operator(name)
        else:
            made = Anything() if name.isupper() else LenientClass(name, (Anything,), {})
        setattr(self, name, made)
        return made

    __call__ = Anything()


class Supplier:
    """Comes last among the finders, and answers only the repository's own code."""

    def __init__(self, root):
        self.root = str(root)

    def find_spec(self, name, path=None, target=None):
        frame = sys._getframe(1)
        while frame.f_code.co_filename.startswith("<frozen"):
            frame = frame.f_back
        parent = sys.modules.get(name.rpartition(".")[0])
        if isinstance(parent, Module) or (parent is None and frame.f_code.co_filename.startswith(self.root)):
            return ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return Module(spec.name)

    def exec_module(self, module):
        pass


def install(root):
    supplier = Supplier(root)
    sys.meta_path.append(supplier)
    real_find, real_get, real_item = Finder.find_spec, Variable.get, type(os.environ).__getitem__

    def find_spec(finder, name, *args):
        if isinstance(sys.modules.get(name.rpartition(".")[0]), Module):
            return ModuleSpec(name, supplier, is_package=True)
        try:
            return real_find(finder, name, *args)
        except ModuleNotFoundError as error:
            if "provider package" not in str(error):
                raise
            return ModuleSpec(name, supplier, is_package=True)

    def variable(*args, **kwargs):
        try:
            return real_get(*args, **kwargs)
        except KeyError:
            return Anything()

    def environment_item(environ, name):
        frame, default = sys._getframe(1), None
        while frame.f_code.co_name in ("get", "getenv") and frame.f_code.co_filename.startswith("<frozen"):
            frame, default = frame.f_back, frame.f_locals["default"]
        try:
            return real_item(environ, name)
        except KeyError:
            if default is None and frame.f_code.co_filename.startswith(supplier.root):
                return "1"
            raise

    def connection(conn_id):
        return Connection(conn_id, "generic", host="1", login="1", password="1", schema="1", port=1)

    Finder.find_spec, Variable.get, type(os.environ).__getitem__ = find_spec, variable, environment_item
    hook.find_connection = secrets.find_connection = connection
    for flavour in decorators.IN_PROVIDERS:
        setattr(decorators.task, flavour, lambda function=None, **_: decorators.task(function))
