"""Plugins, from the plugins folder and from installed packages. They are loaded when something first asks for them."""

import importlib.util
import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from tradewind import settings
from tradewind.sdk.discovery import dag_files

log = logging.getLogger(__name__)


class AirflowPluginException(Exception): ...


class AirflowPlugin:
    """Subclass it, give it a `name`, and list what it offers."""

    name: str = ""

    macros: Sequence[Any] = ()  # templates reach them as `macros.<plugin name>.<function name>`
    timetables: Sequence[Any] = ()
    # As in Airflow 1.10, these can be imported from `airflow.operators.<plugin name>` and the like.
    operators: Sequence[Any] = ()
    sensors: Sequence[Any] = ()
    hooks: Sequence[Any] = ()
    listeners: Sequence[Any] = ()
    operator_extra_links: Sequence[Any] = ()
    global_operator_extra_links: Sequence[Any] = ()

    @classmethod
    def validate(cls) -> None:
        if not cls.name:
            raise AirflowPluginException(f"The plugin {cls.__qualname__} needs a name")

    @classmethod
    def on_load(cls, *args: Any, **kwargs: Any) -> None:
        """Called once in each process that loads the plugin."""


def loaded() -> list[type[AirflowPlugin]]:
    """The plugins that work. A broken one is left out, and is in `errors()`."""
    return _registry(settings.current()).plugins()


def errors() -> dict[str, str]:
    """What is wrong with plugins, by file or entry point."""
    registry = _registry(settings.current())
    registry.plugins()
    return {origin: f"{type(error).__name__}: {error}" for origin, error in registry.errors.items()}


def check(path: str) -> None:
    """Raise what is wrong with this file of the plugins folder, if anything is."""
    if path in errors():
        raise _registry(settings.current()).errors[path]


class _Registry:
    def __init__(self, folder: Path) -> None:
        self.errors: dict[str, BaseException] = {}
        self._pending = _sources(folder)
        self._found: dict[str, Any] = {}
        self._usable: dict[type[AirflowPlugin], bool] = {}

    def plugins(self) -> list[type[AirflowPlugin]]:
        """Safe to call from a plugin that is being imported: modules are looked through anew each time."""
        while self._pending:
            origin, load = self._pending.pop(0)
            try:
                self._found[origin] = load()
            except (Exception, SystemExit) as error:
                self._report(origin, error)
        for origin, found in list(self._found.items()):
            for member in list(vars(found).values()) if isinstance(found, ModuleType) else [found]:
                if isinstance(member, type) and issubclass(member, AirflowPlugin) and member not in self._usable:
                    self._admit(origin, member)
        return [plugin for plugin, usable in self._usable.items() if usable]

    def _admit(self, origin: str, plugin: type[AirflowPlugin]) -> None:
        self._usable[plugin] = False
        if not plugin.name and (plugin is AirflowPlugin or plugin.__subclasses__()):
            return
        try:
            plugin.validate()
            plugin.on_load()
        except (Exception, SystemExit) as error:
            self._report(origin, error)
            return
        self._usable[plugin] = True
        if plugin.listeners:
            message = f"Listeners are not supported yet, so those of {plugin.name!r} are never called"
            self._report(origin, AirflowPluginException(message))
        elif plugin.global_operator_extra_links or any(link.operators for link in plugin.operator_extra_links):
            message = f"The links of {plugin.name!r} are shown only by operators that list them in operator_extra_links"
            self._report(origin, AirflowPluginException(message))

    def _report(self, origin: str, error: BaseException) -> None:
        self.errors[origin] = error
        log.error("Plugin %s: %r", origin, error)


@cache
def _registry(conf: settings.Settings) -> _Registry:
    return _Registry(conf.plugins_folder)


def _sources(folder: Path) -> list[tuple[str, Callable[[], Any]]]:
    from importlib.metadata import entry_points

    visible = (path for path in dag_files(folder) if "/." not in f"/{path.relative_to(folder)}")
    files = sorted(path for path in visible if path.suffix == ".py")
    entries = [entry for group in ("tradewind.plugins", "airflow.plugins") for entry in entry_points(group=group)]
    return [
        *((str(path), partial(_import_file, folder, path)) for path in files),
        *((entry.value, entry.load) for entry in entries),
    ]


def _import_file(folder: Path, path: Path) -> ModuleType | None:
    # The folder is also where people keep plain libraries, which only the DAG files that use them should pay for.
    if b"plugin" not in path.read_bytes().lower():
        return None
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    name = ".".join(path.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
    # Under the name that DAG files import it by, where it has one, so that its classes exist only once.
    found = None
    with suppress(ModuleNotFoundError):
        found = importlib.util.find_spec(name)
    if found and found.origin and path.samefile(found.origin if found.has_location else folder):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"tradewind_plugin_{name.replace('.', '_')}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
