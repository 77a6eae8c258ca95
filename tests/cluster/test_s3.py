import io
import os
import subprocess
import sys
import time
import uuid
from unittest.mock import patch

import boto3
import pyarrow.parquet as pq
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends

import cgc_spark
from cgc_spark.errors import InputError, WorkspaceBusyError
from cgc_spark.sources.listing import list_tree, root_unit
from cgc_spark.sources.source import open_source
from cgc_spark.workspace import claims
from cgc_spark.workspace.manifest import Manifest
from cgc_spark.workspace.storage import unique_name
from cgc_spark.workspace.workspace import Workspace, Writer, manifest_name
from tests.cluster.crashes import assert_whole
from tests.cluster.s3_server import s3_server
from tests.cluster.standalone import ROOT
from tests.collection import TINY, features_of, rows_of


@pytest.fixture(scope="module")
def variables():
    with s3_server() as variables, patch.dict(os.environ, variables):
        os.environ.pop("AWS_PROFILE", None)
        yield variables


@pytest.fixture
def bucket(variables):
    return boto3.Session().resource("s3").create_bucket(Bucket=uuid.uuid4().hex)


@pytest.fixture
def workspace(bucket):
    return Workspace(f"s3://{bucket.name}/work", create=True)


def contents(bucket):
    return {each.key: each.e_tag for each in bucket.objects.all()}


def put_many(bucket, keys, data):
    """Straight into the server's store, which is a hundred times quicker than by request."""
    for key in keys:
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object(bucket.name, key, data)


def test_nights_on_s3_equal_those_on_disk(spark, fitted_run, variables, bucket, tmp_path):
    images, on_disk, _ = fitted_run
    source, workspace = f"s3://{bucket.name}/my photos", f"s3://{bucket.name}/work"
    for file in images.rglob("*.png"):
        bucket.put_object(Key=f"my photos/{file.relative_to(images)}", Body=file.read_bytes())
    expected, odd = features_of(on_disk), "spots/50% + é?.png"
    # The JVM is older than the server, so its workers get the variables as spark.executorEnv does.
    with patch.dict(spark.sparkContext.environment, variables):
        cgc_spark.run(source, workspace, labels="folders", settings=TINY)
        assert features_of(workspace) == expected

        for name in (odd, "down/0.png"):
            bucket.put_object(Key=f"my photos/{name}", Body=(images / "spots/1.png").read_bytes())
            expected[name] = expected["spots/1.png"]
        bucket.Object("my photos/across/0.png").delete()
        counts = cgc_spark.run(source, workspace)["images"]
        assert (counts["encoded"], counts["reused"], counts["missing"]) == (2, 22, 1)

        cgc_spark.predict(f"{source}/spots", workspace, f"s3://{bucket.name}/labels.parquet")
    predicted = pq.read_table(io.BytesIO(bucket.Object("labels.parquet").get()["Body"].read()))
    assert predicted["label"].to_pylist() == ["spots"] * 9
    assert rows_of("images", workspace)["across/0.png"]["status"] == "missing"

    bucket.put_object(Key="work/data/features/notes.txt", Body=b"mine")
    assert cgc_spark.vacuum(workspace)["versions_kept"] == 1
    stored = {key.removeprefix("work/") for key in contents(bucket) if not key.endswith("/")}
    data = {key for key in stored if key.startswith(("data/", "jobs/"))}
    assert data == Workspace(workspace).manifest().paths() | {"data/features/notes.txt"}
    assert_whole(workspace)
    cgc_spark.export("features", workspace, tmp_path / "features.parquet")
    rows = pq.read_table(tmp_path / "features.parquet").to_pylist()
    assert {row["id"]: row["features"] for row in rows} == expected


def test_listings_go_past_a_thousand_keys(bucket, workspace):
    names = {f"{number}.png" for number in range(1100)}
    put_many(bucket, (f"photos/{name}" for name in names), b"x")
    source = open_source(f"s3://{bucket.name}/photos")
    tables = list_tree(source, root_unit(source))
    assert sorted(name for table in tables for name in table["id"].to_pylist()) == sorted(names)

    keys = (f"work/{manifest_name(version)}" for version in range(1, 1101))
    put_many(bucket, keys, Manifest().model_dump_json().encode())
    assert workspace.versions() == list(range(1, 1101))


def test_a_second_writer_exits_3_and_changes_nothing(bucket, workspace):
    command = [sys.executable, ROOT / "jobs/vacuum.py", "-w", workspace.root]
    with workspace.writing("run"):
        before = contents(bucket)
        second = subprocess.run(command, capture_output=True, text=True)
        assert (second.returncode, contents(bucket)) == (3, before)
        assert "Another job is writing" in second.stderr
    cgc_spark.vacuum(workspace.root)


def test_a_lease_lasts_while_it_is_renewed(workspace, monkeypatch):
    monkeypatch.setattr(claims, "LEASE_SECONDS", 3)
    with workspace.writing("run"):
        time.sleep(3.5)
        with pytest.raises(WorkspaceBusyError):
            cgc_spark.vacuum(workspace.root)


def test_a_dead_writers_lease_expires_and_the_fence_stops_it(workspace, monkeypatch):
    workspace.storage.create_if_absent("leases/1", b"held")
    late = Writer(workspace, "run")
    with pytest.raises(WorkspaceBusyError):
        cgc_spark.vacuum(workspace.root)
    monkeypatch.setattr(claims, "LEASE_SECONDS", 1)
    time.sleep(1.1)
    cgc_spark.vacuum(workspace.root)
    cgc_spark.vacuum(workspace.root)  # which frees the number that the late writer wants
    with pytest.raises(WorkspaceBusyError, match="taken over"):
        late.commit()
    assert workspace.manifest().command == "vacuum"


def test_a_vacuum_that_lost_its_lease_spares_the_next_writers_files(workspace, monkeypatch):
    name, commit = f"data/features/{unique_name('parquet')}", Writer.commit

    def commit_then_stall(writer, **changes):
        commit(writer, **changes)
        with workspace.storage.create(name) as stream:
            stream.write(b"not yet published")

    monkeypatch.setattr(Writer, "commit", commit_then_stall)
    cgc_spark.vacuum(workspace.root)
    assert workspace.storage.exists(name)


def test_only_the_first_creation_of_a_name_counts(workspace):
    storage = workspace.storage
    assert [storage.create_if_absent("name", data) for data in (b"1", b"2")] == [True, False]
    assert storage.read("name") == b"1"


def test_of_two_jobs_that_find_no_lease_one_gets_it(workspace):
    with (
        patch.object(type(workspace.storage), "entries", return_value=[]),
        workspace.writing("run"),
        pytest.raises(WorkspaceBusyError),
    ):
        cgc_spark.vacuum(workspace.root)


def test_a_pin_holds_its_version(workspace):
    cgc_spark.vacuum(workspace.root)
    with workspace.pinned():
        cgc_spark.vacuum(workspace.root)
        assert workspace.versions() == [1, 2]
    cgc_spark.vacuum(workspace.root)
    assert workspace.versions() == [3]


def test_bad_places_are_refused(bucket):
    with pytest.raises(InputError, match="no bucket absent"):
        Workspace("s3://absent/work", create=True)
    with pytest.raises(InputError, match="does not exist"):
        open_source(f"s3://{bucket.name}/absent")
    bucket.put_object(Key="theirs/notes.txt", Body=b"")
    with pytest.raises(InputError, match="holds other files"):
        Workspace(f"s3://{bucket.name}/theirs", create=True)
