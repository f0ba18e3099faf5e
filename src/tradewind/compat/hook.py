"""The import hook that serves `airflow.*`: from an installed provider if it has the name, or else by the table."""

import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tradewind.compat.table import MODULES, Place, contents

# Airflow 1.10 put what plugins offer into these packages, directly and in a module named after each plugin.
PLUGIN_PACKAGES = ("airflow.operators", "airflow.sensors", "airflow.hooks", "airflow.macros")
EXAMPLES = "airflow.example_dags"
PROVIDERS = "airflow.providers"

# Kept after a name is deleted, because `mock.patch` restores a name by deleting it and setting it again.
_places: dict[tuple[str, str], Place] = {}


class Alias(ModuleType):
    """A module that holds nothing. Getting, setting and deleting a name all happen where the thing is defined."""

    def __getattr__(self, name: str) -> Any:
        path = self.__name__
        if place := _place(path, name):
            return getattr(import_module(place.module), place.name)
        if f"{path}.{name}" in MODULES:
            return import_module(f"{path}.{name}")
        if name == "__all__":
            return public_names(path)
        if path in PLUGIN_PACKAGES and not name.startswith("_"):
            for offers in _plugin_offers(path).values():
                if name in offers:
                    return offers[name]
        raise AttributeError(f"module {path!r} has no attribute {name!r}", name=name, obj=self)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, ModuleType) and value.__name__ == f"{self.__name__}.{name}":
            # The import system binds each submodule, which must not replace a function such as `task_group`.
            if name not in contents(self.__name__).names:
                super().__setattr__(name, value)
        elif place := _place(self.__name__, name):
            setattr(import_module(place.module), place.name, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if name not in vars(self) and (place := _place(self.__name__, name)):
            delattr(import_module(place.module), place.name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return [*vars(self), *public_names(self.__name__)]


class _Completing(SourceFileLoader):
    """Loads a provider's module as it is, and lets the table serve the names that it lacks."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        own, alias = vars(module).get("__getattr__"), Alias(self.name)

        def fallback(name: str) -> Any:
            if own:
                with suppress(AttributeError):
                    return own(name)
            if name.startswith("__"):
                raise AttributeError(name)
            return alias.__getattr__(name)

        vars(module)["__getattr__"] = fallback


class Finder:
    """Answers for everything under `airflow`, so that no part of a real Airflow's core is ever mixed in.

    Every alias is a package. `from airflow.x import Missing` therefore ends up here too, and gets an explanation.
    """

    def find_spec(self, path: str, search_path: object = None, target: object = None) -> ModuleSpec | None:
        if path != "airflow" and not path.startswith("airflow."):
            return None
        if f"{path}.".startswith(f"{EXAMPLES}."):
            return _examples() if path == EXAMPLES else None
        if path == "airflow.__main__":
            return spec_from_file_location(path, Path(__file__).parents[1] / "__main__.py")
        package, _, name = path.rpartition(".")
        provided = _provided(path)
        if provided and (provided.loader or path not in MODULES):
            return provided
        if path in MODULES or (package in PLUGIN_PACKAGES and name in _plugin_offers(package)):
            spec = ModuleSpec(path, self, origin="tradewind", is_package=True)  # type: ignore[arg-type]
            spec.submodule_search_locations = provided.submodule_search_locations if provided else []
            return spec
        if sys._getframe(2).f_globals.get("__name__") == "importlib.util":
            return None  # the caller only asks whether the module exists
        from tradewind.compat.missing import explain

        # Without `name=`: with it, `from ... import` would put its own message in the place of this one.
        raise ModuleNotFoundError(explain(path))

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return Alias(spec.name) if spec.name in MODULES else ModuleType(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if not isinstance(module, Alias):
            package, _, plugin = module.__name__.rpartition(".")
            vars(module).update(_plugin_offers(package)[plugin])


_finder = Finder()


def install() -> None:
    """From now on `airflow` is Tradewind in this process, even if a real Airflow is installed or was imported."""
    if _finder in sys.meta_path:
        return
    for path in [path for path in sys.modules if path == "airflow" or path.startswith("airflow.")]:
        del sys.modules[path]
    sys.meta_path.insert(0, _finder)


def public_names(path: str) -> list[str]:
    names, modules = contents(path)
    inherited = [name for module in modules for name in vars(import_module(module)) if name != "annotations"]
    return sorted({name for name in (*names, *inherited) if not name.startswith("_")})


def _place(path: str, name: str) -> Place | None:
    if place := _places.get((path, name)):
        return place
    names, modules = contents(path)
    if name in names or name.startswith("__") or f"{path}.{name}" in MODULES:
        return names.get(name)
    for module in modules:
        if hasattr(import_module(module), name):
            return _places.setdefault((path, name), Place(module, name))
    return None


def _provided(path: str) -> ModuleSpec | None:
    """The module of an installed provider. For a folder that providers share, it has no loader."""
    if not f"{path}.".startswith(f"{PROVIDERS}.") or f"{path}.".startswith(f"{PROVIDERS}.standard."):
        return None
    from tradewind.sdk.providers import folders

    spec = PathFinder.find_spec(path, folders(path.rpartition(".")[0]))
    if spec and (path == PROVIDERS or not spec.loader):
        spec = ModuleSpec(path, None, is_package=True)
        spec.submodule_search_locations = folders(path)
    elif spec and MODULES.get(path) and isinstance(spec.loader, SourceFileLoader):
        spec.loader = _Completing(path, spec.loader.path)
    return spec


def _examples() -> ModuleSpec:
    """Copies of Airflow's example DAGs import the modules beside them through this package."""
    from tradewind import settings

    folder = settings.current().dags_folder
    spec = ModuleSpec(EXAMPLES, None, is_package=True)
    spec.submodule_search_locations = [str(folder / "example_dags"), str(folder)]
    return spec


def _plugin_offers(package: str) -> dict[str, dict[str, Any]]:
    """What each plugin adds to one of PLUGIN_PACKAGES, by name."""
    from tradewind.sdk import plugins

    kind = package.removeprefix("airflow.")
    kinds = (kind, "sensors") if kind == "operators" else (kind,)
    return {
        plugin.name: {thing.__name__: thing for each in kinds for thing in getattr(plugin, each, ())}
        for plugin in plugins.loaded()
    }
