"""Watching what a DAG file reads and does while it is evaluated."""

import builtins
import os
import random
import site
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from importlib.util import find_spec
from pathlib import Path
from types import FrameType
from typing import Any

import tradewind
from tradewind import settings
from tradewind.model.environment import ADDRESS_VARIABLE, TOKEN_VARIABLE
from tradewind.model.reads import Reads, value_name
from tradewind.model.requests import GetConnection, GetVariable, Mask, Request
from tradewind.runner.freshness import digest, environment_digest, fingerprint
from tradewind.sdk.site import Backend

INSTALLED = tuple(
    os.path.join(folder, "")  # noqa: PTH118
    for folder in {
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(os.__file__).parent),
        str(Path(tradewind.__file__).parent),
    }
)
_UNWATCHED = (*INSTALLED, "/proc/", "/sys/", "/dev/", "/usr/share/zoneinfo/")
_OUTSIDE = {"socket.connect", "socket.getaddrinfo", "subprocess.Popen", "os.system", "sqlite3.connect"}
_SET_BY_TRADEWIND = {ADDRESS_VARIABLE, TOKEN_VARIABLE, "PATH", "PYTHONPATH"}


class Tracker:
    def __init__(self) -> None:
        self.drew_randomness = False
        self.libraries: dict[str, None] = {}  # in the order of their import
        self._files: dict[str, str] = {}
        self._listings: dict[str, str] = {}
        self._opened: set[str] = set()
        self._values: set[str] = set()
        self._variables: set[str] = set()
        self._outside = False
        self._watching = False
        self._set_variables = False
        self._environment = os.environ.copy()
        self._search_path = sys.path.copy()

    @contextmanager
    def watching(self) -> Iterator[None]:
        sys.addaudithook(self._audit)
        generators = _generator_states()
        with ExitStack() as undo:
            for name in ("stat", "lstat", "access"):  # these raise no audit event
                undo.enter_context(_noting(os, name, lambda path=None, *_, **__: self._note_file(path)))
            for owner, name in ((os, "urandom"), (random, "_urandom"), (random.Random, "seed")):
                undo.enter_context(_noting(owner, name, self._note_randomness))
            undo.enter_context(_noting(type(os.environ), "__getitem__", self._note_variable))
            undo.enter_context(replaced(builtins, "__import__", self._importer(builtins.__import__)))
            sys.meta_path.insert(0, self)
            undo.callback(sys.meta_path.remove, self)
            undo.enter_context(replaced(self, "_watching", True))
            yield
        self.drew_randomness |= generators != _generator_states()
        if self._undisturbed():
            self.libraries |= dict.fromkeys(_client_libraries())

    def through(self, backend: Backend) -> Backend:
        def ask(request: Request[Any]) -> Any:
            if isinstance(request, GetVariable):
                self._values.add(value_name("variable", request.key))
            elif isinstance(request, GetConnection):
                self._values.add(value_name("connection", request.conn_id))
            self._outside |= not isinstance(request, GetVariable | GetConnection | Mask)  # nothing reports its changes
            with replaced(self, "_outside", self._outside):  # the supervisor is not the outside world
                return backend(request)

        return ask

    def changed_nothing(self) -> bool:
        """Of the environment and the places that modules are imported from."""
        return not self._set_variables and sys.path == self._search_path

    def depend_on(self, path: str) -> None:
        self._files[path] = fingerprint(path)

    def reads(self) -> Reads:
        variables = tuple(sorted(self._variables - _SET_BY_TRADEWIND))
        return Reads(
            files=self._files,
            listings=self._listings,
            values=tuple(sorted(self._values)),
            environment=variables,
            environment_digest=environment_digest(variables, self._environment),
            outside=self._outside,
        )

    def content_digest(self) -> str:
        """Of the files that it opened in the site's own folders: its local modules and its configuration."""
        config = settings.current()
        folders = tuple(f"{folder}/" for folder in (config.dags_folder, config.plugins_folder, config.config_folder))
        digests = []
        for path in sorted(self._opened):
            if path.startswith(folders):
                with suppress(OSError):
                    digests.append(digest(Path(path).read_bytes()))
        return digest(" ".join(sorted(digests)).encode())

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        """Note each place where a local module of this name is, or could appear. Finding it is left to others."""
        for folder in sys.path if path is None else path:
            stem = f"{folder}/{name.rpartition('.')[2]}"
            if not stem.startswith(_UNWATCHED) and self._note_file(folder):
                candidates = [f"{stem}.py", f"{stem}/__init__.py"] if self._note_file(stem) else [f"{stem}.py"]
                self._opened.update(filter(self._note_file, candidates))

    def _importer(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def tracked_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            by_user = not level and not str((globals or {}).get("__file__") or INSTALLED[0]).startswith(INSTALLED)
            # A library that is imported after the file has changed its surroundings may depend on that.
            candidate = by_user and name.partition(".")[0] not in sys.stdlib_module_names and self._undisturbed()
            module = real(name, globals, locals, fromlist, level)
            for each in [name, *(f"{name}.{item}" for item in fromlist or ())] if candidate else []:
                if str(getattr(sys.modules.get(each), "__dict__", {}).get("__file__")).startswith(INSTALLED):
                    self.libraries[each] = None
            return module

        return tracked_import

    def _undisturbed(self) -> bool:
        return not self._set_variables and sys.path[: len(self._search_path)] == self._search_path

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._watching:
            return
        if event == "open":
            path, _, flags = arguments
            if not flags & (os.O_WRONLY | os.O_RDWR) and self._note_file(path):
                self._opened.add(os.fsdecode(path))
        elif event in ("os.listdir", "os.scandir"):
            # The import system lists folders too, but `find_spec` has noted the names that it was after.
            if "importlib" not in sys._getframe(1).f_code.co_filename and (path := _watched(arguments[0] or ".")):
                self._listings.setdefault(path, fingerprint(path, listing=True))
        elif event == "os.putenv":
            self._set_variables |= not _called_by_library()
        elif event in _OUTSIDE:
            self._outside = True

    def _note_file(self, given: object) -> bool:
        """Returns whether it is a watched path that exists."""
        path = _watched(given)
        if path and path not in self._files:
            self._files[path] = fingerprint(path)
        return bool(path and self._files[path])

    def _note_variable(self, _: object, name: object) -> None:
        if isinstance(name, str):
            self._variables.add(name)

    def _note_randomness(self, *_: object, **__: object) -> None:
        self.drew_randomness = True


def _watched(given: object) -> str | None:
    if not isinstance(given, str | bytes | os.PathLike):
        return None
    path = os.path.abspath(os.fsdecode(given))  # noqa: PTH100 - resolving links would hide that one was swapped
    if f"{path}/".startswith(_UNWATCHED) or "__pycache__" in path or not path.isprintable():
        return None
    return path


def _client_libraries() -> list[str]:
    """An integration imports its client only in a task, and so names it for preloading in `CLIENT_LIBRARIES`."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("tradewind.integrations.")]
    names = [name for module in modules for name in vars(module).get("CLIENT_LIBRARIES", ())]
    return sorted(name for name in names if find_spec(name.partition(".")[0]))


def _called_by_library() -> bool:
    """Whether a library is being imported. What that does to the environment, a preload does too."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is not None and frame.f_code.co_filename.startswith(INSTALLED)


def _generator_states() -> list[object]:
    states: list[object] = [random.getstate()]
    if numpy_random := sys.modules.get("numpy.random"):
        _, keys, position, *_ = numpy_random.get_state()
        states += [keys.tobytes(), position]
    return states


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if getattr(owner, name) is value or not callable(value):  # a file may have put its own function there since
            setattr(owner, name, original)


@contextmanager
def _noting(owner: object, name: str, note: Callable[..., object]) -> Iterator[None]:
    real = getattr(owner, name)

    @wraps(real)
    def noted(*arguments: Any, **keywords: Any) -> Any:
        note(*arguments, **keywords)
        return real(*arguments, **keywords)

    with replaced(owner, name, noted):
        yield
