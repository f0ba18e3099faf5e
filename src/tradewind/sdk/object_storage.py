"""Paths on any file system that fsspec knows. Making one costs nothing: its connection is read at its first use."""

from __future__ import annotations

import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import total_ordering
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple, Self

from tradewind.sdk import providers
from tradewind.sdk.exceptions import AirflowException

_LOCAL = ("", "file", "local")


class ObjectStore(NamedTuple):
    protocol: str
    conn_id: str | None
    fs: Any


_ATTACHED: dict[tuple[str, str | None], ObjectStore] = {}


def attach(protocol: str, conn_id: str | None = None, fs: Any = None, **storage_options: Any) -> ObjectStore:
    """Use this fsspec file system, or one made with these options, for the paths of a protocol and a connection."""
    store = ObjectStore(protocol, conn_id, get_fs(protocol, conn_id, storage_options) if fs is None else fs)
    _ATTACHED[protocol, conn_id] = store
    return store


def get_fs(scheme: str, conn_id: str | None = None, storage_options: dict[str, Any] | None = None) -> Any:
    options = storage_options or {}
    if scheme not in (*_LOCAL, "memory"):
        for name in providers.offered("filesystems"):
            with suppress(ImportError):
                module = import_module(name)
                if scheme in module.schemes:
                    return module.get_fs(conn_id, options)
        if conn_id:
            raise AirflowException(
                f"No installed provider can use the connection {conn_id!r} for {scheme}:// paths. Install one, or "
                f"call attach({scheme!r}, conn_id={conn_id!r}, fs=...) with an fsspec file system."
            )
    return import_module("fsspec").filesystem(scheme or "file", **options)


class Stat(dict[str, Any]):
    """What fsspec knows about a file, also under the names of `os.stat_result`."""

    @property
    def st_size(self) -> int:
        return int(self.get("size") or 0)

    @property
    def st_mode(self) -> int:
        return int(self.get("mode") or (stat.S_IFDIR if self["type"] == "directory" else stat.S_IFREG))

    @property
    def st_mtime(self) -> float:
        changed = self.get("mtime") or self.get("LastModified") or self.get("last_modified") or self.get("created") or 0
        return float(changed.timestamp() if hasattr(changed, "timestamp") else changed)


@total_ordering
class ObjectStoragePath:
    """`ObjectStoragePath("s3://conn_id@bucket/key")`, with the methods of `pathlib.Path`."""

    __version__ = 1
    sep = "/"

    def __init__(
        self, *parts: Segment, protocol: str | None = None, conn_id: str | None = None, **storage_options: Any
    ) -> None:
        first, *rest = parts or ("",)
        if isinstance(first, ObjectStoragePath):
            storage_options = first.storage_options | storage_options
            conn_id = conn_id or first.conn_id
        scheme, separator, path = _text(first).partition("://")
        if not separator:
            scheme, path = protocol or "", scheme
        elif "@" in path.partition("/")[0]:
            user, _, path = path.partition("@")
            conn_id = conn_id or user
        self.protocol: str = scheme
        self.conn_id: str | None = conn_id or None
        self.storage_options: dict[str, Any] = storage_options
        self._path = PurePosixPath(path, *map(_text, rest))
        self._fs: Any = None

    def _at(self, path: str | PurePosixPath) -> Self:
        other = type(self)(str(path), protocol=self.protocol, conn_id=self.conn_id, **self.storage_options)
        other._fs = self._fs
        return other

    def _other(self, path: Segment) -> ObjectStoragePath:
        return path if isinstance(path, ObjectStoragePath) else ObjectStoragePath(path)

    # The name.

    def __str__(self) -> str:
        user = f"{self.conn_id}@" if self.conn_id else ""
        return f"{self.protocol}://{user}{self.path}" if self.protocol else self.path

    def __repr__(self) -> str:
        return f"ObjectStoragePath({str(self)!r})"

    def __fspath__(self) -> str:
        return self.path if self.protocol in _LOCAL else self.as_uri()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjectStoragePath) and self.samestore(other) and self._path == other._path

    def __lt__(self, other: ObjectStoragePath) -> bool:
        return str(self) < str(other)

    def __hash__(self) -> int:
        return hash(self._path)

    def __truediv__(self, part: Segment) -> Self:
        return self.joinpath(part)

    def joinpath(self, *parts: Segment) -> Self:
        # In a bucket there is no root for a leading slash to return to.
        local = self.protocol in _LOCAL
        return self._at(self._path.joinpath(*(_text(part) if local else _text(part).lstrip("/") for part in parts)))

    def as_uri(self) -> str:
        return f"{self.protocol or 'file'}://{self.path}"

    @property
    def path(self) -> str:
        return str(self._path)

    @property
    def bucket(self) -> str:
        return "" if self.protocol in _LOCAL else self.path.partition("/")[0]

    container = bucket

    @property
    def key(self) -> str:
        return self.path.removeprefix(self.bucket).lstrip("/")

    @property
    def namespace(self) -> str:
        return f"{self.protocol}://{self.bucket}" if self.bucket else self.protocol

    @property
    def parent(self) -> Self:
        return self._at(self._path.parent) if self.key else self

    @property
    def parents(self) -> tuple[Self, ...]:
        return tuple(self._at(parent) for parent in self._path.parents if parent.parts or not self.bucket)

    def __getattr__(self, name: str) -> Any:
        if name in ("name", "stem", "suffix", "suffixes", "parts", "match"):
            return getattr(self._path, name)
        if name in ("with_name", "with_stem", "with_suffix"):
            return lambda part: self._at(getattr(self._path, name)(part))
        raise AttributeError(f"ObjectStoragePath has no attribute {name!r}")

    def relative_to(self, other: Segment) -> PurePosixPath:
        return self._path.relative_to(self._other(other)._path)

    def is_relative_to(self, other: Segment) -> bool:
        return self._path.is_relative_to(self._other(other)._path)

    def samestore(self, other: ObjectStoragePath) -> bool:
        if self.protocol in _LOCAL:
            return other.protocol in _LOCAL
        mine, theirs = ((path.protocol, path.conn_id, path.storage_options) for path in (self, other))
        return mine == theirs

    def serialize(self) -> dict[str, Any]:
        return {"path": str(self), "conn_id": self.conn_id, "kwargs": self.storage_options}

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> Self:
        return cls(data["path"], conn_id=data["conn_id"], **data["kwargs"])

    # Reading and writing.

    @property
    def fs(self) -> Any:
        if self._fs is None:
            store = _ATTACHED.get((self.protocol, self.conn_id))
            self._fs = store.fs if store else get_fs(self.protocol, self.conn_id, self.storage_options)
        return self._fs

    def open(self, mode: str = "r", **kwargs: Any) -> IO[Any]:
        file: IO[Any] = self.fs.open(self.path, mode, **kwargs)
        return file

    def read_bytes(self) -> bytes:
        return bytes(self.fs.cat_file(self.path))

    def read_text(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self.fs.read_text(self.path, encoding=encoding, errors=errors))

    def read_block(self, offset: int, length: int, delimiter: bytes | None = None) -> bytes:
        return bytes(self.fs.read_block(self.path, offset, length, delimiter))

    def write_bytes(self, data: bytes) -> int:
        self.fs.pipe_file(self.path, data)
        return len(data)

    def write_text(self, data: str, encoding: str = "utf-8", errors: str = "strict") -> int:
        self.write_bytes(data.encode(encoding, errors))
        return len(data)

    def touch(self, exist_ok: bool = True) -> None:
        if not self.exists():
            self.fs.touch(self.path)
        elif not exist_ok:
            raise FileExistsError(str(self))

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def is_file(self) -> bool:
        return bool(self.fs.isfile(self.path))

    def is_dir(self) -> bool:
        return bool(self.fs.isdir(self.path))

    def stat(self) -> Stat:
        return Stat(self.fs.info(self.path))

    def size(self) -> int:
        return self.stat().st_size

    def checksum(self) -> int:
        return int(self.fs.checksum(self.path))

    def ukey(self) -> str:
        return str(self.fs.ukey(self.path))

    def sign(self, expiration: int = 100, **kwargs: Any) -> str:
        return str(self.fs.sign(self.path, expiration=expiration, **kwargs))

    # Folders.

    def _below(self, names: list[str]) -> Iterator[Self]:
        """fsspec spells the paths that it lists in its own way, so only their part below this one is kept."""
        base = PurePosixPath(self.fs._strip_protocol(self.path))
        return (self / PurePosixPath(name).relative_to(base) for name in sorted(names) if PurePosixPath(name) != base)

    def iterdir(self) -> Iterator[Self]:
        if self.is_file():
            raise NotADirectoryError(str(self))
        return self._below(self.fs.ls(self.path, detail=False))

    def glob(self, pattern: str) -> Iterator[Self]:
        return self._below(self.fs.glob(f"{self.path}/{pattern}"))

    def rglob(self, pattern: str) -> Iterator[Self]:
        return self.glob(f"**/{pattern}")

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        if self.protocol in _LOCAL:
            Path(self.path).mkdir(mode, parents, exist_ok)
        elif not (exist_ok and self.is_dir()):
            self.fs.mkdir(self.path, create_parents=parents)

    def rmdir(self, recursive: bool = True) -> None:
        """As in Airflow, and unlike `pathlib`, this removes what the folder holds unless told otherwise."""
        if not self.is_dir():
            raise NotADirectoryError(str(self))
        children = list(self.iterdir())
        if children and not recursive:
            raise OSError(f"{self} is not empty")
        if self.protocol in _LOCAL:
            shutil.rmtree(self.path)
            return
        # File by file, as fsspec would read a name such as `[a]` as a pattern.
        for child in children:
            child.rmdir() if child.is_dir() else child.unlink()
        if self.exists():
            self.fs.rmdir(self.path)

    def unlink(self, missing_ok: bool = False) -> None:
        if self.exists():
            self.fs.rm_file(self.path)
        elif not missing_ok:
            raise FileNotFoundError(str(self))

    # Copying and moving, within a store or between two.

    def copy(self, dst: Segment, recursive: bool = False) -> ObjectStoragePath:
        """Copy to `dst`, or into it if it is a folder. Returns the copy."""
        target = self._other(dst)
        if not self.exists():
            raise FileNotFoundError(str(self))
        if target.is_dir():
            target /= self.name
        if self.samestore(target) and target.is_relative_to(self):
            raise shutil.SameFileError(f"{self} cannot be copied onto itself")
        if not self.is_dir():
            self._copy_file(target)
            return target
        if not recursive:
            raise IsADirectoryError(f"{self} is a folder; pass recursive=True")
        target.mkdir(parents=True, exist_ok=True)
        for file in self._below(self.fs.find(self.path)):
            file._copy_file(target / file.relative_to(self))
        return target

    def _copy_file(self, target: ObjectStoragePath) -> None:
        if target.protocol in _LOCAL:
            target.parent.mkdir(parents=True, exist_ok=True)
        if self.samestore(target):
            self.fs.cp_file(self.path, target.path)
            return
        with self.open("rb") as source, target.open("wb") as sink:
            shutil.copyfileobj(source, sink)

    def move(self, path: Segment, recursive: bool = False) -> ObjectStoragePath:
        target = self.copy(path, recursive)
        self.rmdir() if self.is_dir() else self.unlink()
        return target

    def copy_into(self, target_dir: Segment, recursive: bool = False) -> ObjectStoragePath:
        return self.copy(self._other(target_dir) / self.name, recursive)

    def move_into(self, target_dir: Segment, recursive: bool = False) -> ObjectStoragePath:
        return self.move(self._other(target_dir) / self.name, recursive)

    def rename(self, target: Segment) -> ObjectStoragePath:
        """A target without a protocol stays in this store."""
        return self.move(target if "://" in _text(target) else self._at(_text(target)), recursive=True)

    replace = rename


Segment = str | PathLike[str]


def _text(part: Segment) -> str:
    return str(part) if isinstance(part, ObjectStoragePath) else fspath(part)
