from uuid import uuid4

import fsspec
import pytest

from tradewind.model.values import decode, encode
from tradewind.sdk.exceptions import AirflowException
from tradewind.sdk.object_storage import ObjectStoragePath, attach


@pytest.fixture
def places(tmp_path):
    return {"file": ObjectStoragePath(f"file://{tmp_path}"), "memory": ObjectStoragePath(f"memory://{uuid4()}")}


def test_a_path_keeps_its_connection_and_travels_as_an_xcom():
    path = (ObjectStoragePath("s3://aws@bucket/raw/") / "/day.csv").with_suffix(".json")
    assert (path.conn_id, path.bucket, path.key, path.name) == ("aws", "bucket", "raw/day.json", "day.json")
    assert str(path.parent) == "s3://aws@bucket/raw"
    assert decode(encode([path]), classes=True) == [path]


@pytest.mark.parametrize("source", ["file", "memory"])
@pytest.mark.parametrize("target", ["file", "memory"])
def test_a_folder_moves_within_and_between_stores(places, source, target):
    old, new = places[source] / "old[1]", places[target] / "new"
    (old / "deep").mkdir(parents=True)
    (old / "a[1].txt").write_text("é")
    with (old / "deep/b.txt").open("w") as file:
        file.write("bb")
    old.move(new, recursive=True)
    assert not old.exists()
    assert list(new.iterdir()) == [new / "a[1].txt", new / "deep"]
    assert {path.name: path.read_text() for path in new.rglob("*.txt")} == {"a[1].txt": "é", "b.txt": "bb"}
    assert (new / "deep/b.txt").stat().st_size == 2


def test_a_file_moved_onto_itself_is_kept(places):
    path = places["memory"] / "a"
    path.write_bytes(b"data")
    with pytest.raises(OSError, match="onto itself"):
        path.move(path.parent)
    assert path.read_bytes() == b"data"


def test_a_connection_is_used_or_refused():
    path = ObjectStoragePath("shelf://bucket/a", conn_id=str(uuid4()))
    with pytest.raises(AirflowException, match="No installed provider"):
        path.exists()
    attach("shelf", path.conn_id, fs=fsspec.filesystem("memory"))
    path.write_text("found")
    assert ObjectStoragePath("memory://bucket/a").read_text() == "found"
