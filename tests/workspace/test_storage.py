from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from cgc_spark import locations
from cgc_spark.errors import InputError
from cgc_spark.workspace.storage import Storage, output_file
from tests.cluster.limits import file_size_limit


def test_of_racing_creations_one_wins_whole(tmp_path):
    storage, start = Storage(str(tmp_path)), Barrier(8)

    def create(number):
        start.wait()
        return storage.create_if_absent("folder/name", bytes([number]) * 100_000)

    with ThreadPoolExecutor(8) as pool:
        won = list(pool.map(create, range(8)))
    assert sum(won) == 1
    assert storage.read("folder/name") == bytes([won.index(True)]) * 100_000
    assert [info.base_name for info in storage.entries("folder")] == ["name"]


def test_an_output_is_replaced_only_by_a_whole_one(tmp_path):
    output = tmp_path / "labels [1] 50%.csv.gz"
    output.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), output_file(output) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {output: b"old"}
    with output_file(output) as stream:
        stream.write(b"new")
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == {output: b"new"}


def test_a_file_with_no_room_is_explained_and_removed(tmp_path):
    with pytest.raises(OSError, match="no room left in"), file_size_limit(100):
        Storage(str(tmp_path)).create_if_absent("name", bytes(1000))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("s3a://bucket/a b/", "s3://bucket/a b"),
        ("hdfs://name:8020/photos/", "hdfs://name:8020/photos"),
        ("file:///data/a%20b", "/data/a b"),
        ("/data/a%20b/../c:d", "/data/c:d"),
    ],
)
def test_a_location_has_one_spelling(given, meant):
    assert locations.absolute(given) == meant


def test_an_unknown_scheme_is_refused():
    with pytest.raises(InputError, match="s3:// or hdfs://"):
        locations.resolve("nowhere://photos")
