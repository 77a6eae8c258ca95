import io
import json
import os
import pickle
import shutil
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cgc_spark.errors import InputError, RejectedImageError
from cgc_spark.sources import entries, listing, path_lists
from cgc_spark.sources.listing import Unit, list_tree, list_unit, open_source, root_unit, subunits
from cgc_spark.sources.reading import read_entries
from tests.odd_images import odd_images, write_odd_images


def listed(location, **options):
    source = pickle.loads(pickle.dumps(open_source(location, **options)))
    rows = [row for table in list_tree(source, root_unit(source)) for row in table.to_pylist()]
    assert len({row["id"] for row in rows}) == len(rows)
    return source, {row["id"]: row for row in rows}


def contents(location, **options):
    """Bytes or the reason for rejection, by id."""
    source, rows = listed(location, **options)
    rows = [row for row in rows.values() if not row["ignored"]]
    results = [
        [
            str(got) if isinstance(got, RejectedImageError) else got
            for got in read_entries(source, r)
        ]
        for r in (rows, rows[::-1])
    ]
    assert results[0] == results[1][::-1]
    return {row["id"]: got for row, got in zip(rows, results[0], strict=True)}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def write_tar(path, members):
    with tarfile.open(path, "w") as tar:
        for name, data in members:
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname, data = tarfile.LNKTYPE, data, b""
            info.size = len(data)
            tar.addfile(info, io.BytesIO(data))


@pytest.mark.parametrize("kind", ["folder", "tar", "gztar", "zip"])
def test_every_odd_file_keeps_its_name_and_bytes(tmp_path, kind):
    location, prefix = tmp_path / "images", ""
    write_odd_images(location)
    if kind != "folder":
        location = shutil.make_archive(tmp_path / "all", kind, location)
        prefix = os.path.basename(location) + "/"
    wanted = {prefix + odd.name: odd.data for odd in odd_images() if odd.outcome != "ignored"}
    assert contents(location) == wanted
    assert len(listed(location)[1]) == len(odd_images())


def test_units_and_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "ROWS_PER_TABLE", 2)
    write(tmp_path, dict.fromkeys(["1.jpg", "2.jpg", "3.jpg", "sub/4.jpg", "b.tar"], b""))
    source = open_source(tmp_path)
    root = root_unit(source)
    children = [item for item in list_unit(source, root) if isinstance(item, Unit)]
    assert set(children) == set(subunits(source, root))
    assert {unit.name: unit.is_folder for unit in children} == {"b.tar": False, "sub": True}
    assert [len(table) for table in list_unit(source, root, descend=False)] == [2, 1]


def test_links_workspaces_and_raw_names(tmp_path):
    raw = os.fsdecode(b"caf\xe9")
    write(tmp_path, {"out/x.jpg": b"x", f"in/{raw}/y.jpg": b"y", "in/w/cgc-workspace.json": b""})
    write(tmp_path, {"in/w/data/z.jpg": b"z"})
    write_tar(tmp_path / f"in/{raw}.tar", [(f"{raw}.jpg", b"t")])
    links = {"in/a": "../out", "out/back": "../in", "in/up": "..", "in/b.jpg": "../out/x.jpg"}
    for name, target in {**links, "in/gone.jpg": "nowhere"}.items():
        (tmp_path / name).symlink_to(target)
    os.mkfifo(tmp_path / "in/pipe")
    assert contents(tmp_path / "in") == {
        "a/x.jpg": b"x",
        "b.jpg": b"x",
        "caf\\xe9/y.jpg": b"y",
        "caf\\xe9.tar/caf\\xe9.jpg": b"t",
        "gone.jpg": "broken link: No such file or directory",
    }


def test_what_is_not_there_never_looks_empty(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        open_source(tmp_path / "absent")
    write(tmp_path, {"sub/1.jpg": b"1"})
    source, rows = listed(tmp_path)
    (child,) = subunits(source, root_unit(source))
    shutil.rmtree(tmp_path / "sub")
    with pytest.raises(InputError, match="Cannot list"):
        list(list_unit(source, child))
    assert isinstance(next(read_entries(source, rows.values())), OSError)


def test_stamps_follow_changes_and_survive_a_move(tmp_path):
    write(tmp_path, {"a/1.jpg": b"1", "a/2.jpg": b"2"})
    write_tar(tmp_path / "a/s.tar", [("3.jpg", b"3")])
    before = listed(tmp_path / "a")[1]
    (tmp_path / "a").rename(tmp_path / "b")
    os.utime(tmp_path / "b/1.jpg", ns=(1, 1))
    source, after = listed(tmp_path / "b")
    assert [name for name in before if before[name] != after[name]] == ["1.jpg"]
    assert list(read_entries(source, [before["s.tar/3.jpg"]])) == [b"3"]


def test_webdataset_repeats_and_links(tmp_path):
    members = [("0.cls", b"7\n"), ("0.jpg", b"old"), ("0.jpg", b"new"), ("../1.jpg", "0.jpg")]
    write_tar(tmp_path / "s.tar", members)
    assert contents(tmp_path) == {
        "s.tar/0.jpg#1": b"old",
        "s.tar/0.jpg": b"new",
        "s.tar/../1.jpg": b"new",
    }
    assert listed(tmp_path)[1]["s.tar/0.jpg"]["labels"] == ["7"]


@pytest.mark.parametrize("keep", [1100, 1600], ids=["in a header", "in a member"])
def test_a_cut_tar_keeps_its_start_and_reports_the_rest(tmp_path, keep):
    write_tar(tmp_path / "s.tar", [("1.jpg", b"1"), ("2.jpg", b"2" * 400)])
    os.truncate(tmp_path / "s.tar", keep)
    found = contents(tmp_path)
    assert found.pop("s.tar/1.jpg") == b"1"
    assert "cannot read this tar" in found["s.tar"]
    assert all(isinstance(reason, str) for reason in found.values())


def test_damaged_and_oversized_files(tmp_path, monkeypatch):
    monkeypatch.setattr(entries, "MAX_IMAGE_BYTES", 10)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, data in {"ok.jpg": b"1", "bad.jpg": b"intact", "big.jpg": bytes(11)}.items():
            archive.writestr(name, data)
    broken = (tmp_path / "a.zip").read_bytes().replace(b"intact", b"broken")
    write(tmp_path, {"a.zip": broken, "big.jpg": bytes(11)})
    write(tmp_path, dict.fromkeys(["x.zip", "x.tar", "x.tgz", "x.parquet"], b"junk" * 300))
    found = contents(tmp_path)
    assert found["a.zip/ok.jpg"] == b"1"
    assert "CRC" in found["a.zip/bad.jpg"]
    assert "over the limit" in found["a.zip/big.jpg"] and "over the limit" in found["big.jpg"]
    assert all("cannot read" in found[f"x.{end}"] for end in ("zip", "tar", "tgz", "parquet"))


def test_img2dataset(tmp_path):
    table = pa.table(
        {
            "url": ["u", "v"],
            "key": ["000", "001"],
            "status": ["success", "failed_to_download"],
            "error_message": [None, "HTTP 404"],
            "jpg": [b"0", None],
        }
    )
    pq.write_table(table, tmp_path / "0.parquet")
    pq.write_table(table.drop_columns("jpg"), tmp_path / "metadata.parquet")
    assert contents(tmp_path) == {"000": b"0", "001": "failed_to_download: HTTP 404"}
    with pytest.raises(InputError, match="no binary column"):
        listed(tmp_path / "metadata.parquet")


def test_hugging_face(tmp_path):
    images = [{"bytes": b"%d" % row, "path": f"{row}.jpg" if row else None} for row in range(200)]
    features = {"label": {"_type": "ClassLabel", "names": ["cat", "dog"]}}
    table = pa.table({"image": images, "label": [1, -1] + [0] * 198}).replace_schema_metadata(
        {"huggingface": json.dumps({"info": {"features": features}})}
    )
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=90)
    ids = ["t.parquet/0"] + [f"t.parquet/{row}.jpg" for row in range(1, 200)]
    assert contents(tmp_path) == {name: b"%d" % row for row, name in enumerate(ids)}
    rows = listed(tmp_path)[1]
    assert [rows[name]["labels"] for name in ids[:3]] == [["dog"], None, ["cat"]]


def test_ambiguous_parquet_columns(tmp_path):
    pq.write_table(pa.table({"id": [7], "name": ["n"], "data": [b"x"]}), tmp_path / "t.parquet")
    with pytest.raises(InputError, match="--id-column"):
        listed(tmp_path)
    assert contents(tmp_path, id_column="ID") == {"7": b"x"}


def test_a_list_of_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(path_lists, "_BYTES_PER_SHARE", 10)
    write(tmp_path, {"a/1.jpg": b"1", "a/2 b.jpg": b"2", "3.jpg": b"3"})
    lines = ["./a/1.jpg", "", "a\\2 b.jpg ", f"{tmp_path}/3.jpg", "./a/1.jpg", "gone.jpg"]
    (tmp_path / "list.txt").write_text("\r\n".join(lines), "utf-8-sig")
    found = contents(tmp_path / "list.txt")
    assert "No such file" in found.pop("gone.jpg")
    assert found == {lines[0]: b"1", lines[2]: b"2", lines[3]: b"3"}
    assert contents(tmp_path / "3.jpg") == {"3.jpg": b"3"}


def test_s3_gives_what_a_folder_gives(tmp_path, monkeypatch):
    moto, boto3 = pytest.importorskip("moto.server"), pytest.importorskip("boto3")
    write(tmp_path, {"a b/%20[1].jpg": b"1", "w/cgc-workspace.json": b"", "w/2.jpg": b"2"})
    write(tmp_path, {"list.txt": b"a b/%20[1].jpg\n"})
    for kind in ("zip", "tar", "gztar"):
        shutil.make_archive(tmp_path / "all", kind, tmp_path / "a b")
    pq.write_table(pa.table({"id": ["p"], "image": [b"p"]}), tmp_path / "t.parquet")
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        for name, value in {
            "ENDPOINT_URL_S3": endpoint,
            "REGION": "us-east-1",
            "ACCESS_KEY_ID": "dummy",
            "SECRET_ACCESS_KEY": "dummy",
            "EC2_METADATA_DISABLED": "true",
        }.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        client = boto3.Session().client("s3", endpoint_url=endpoint, region_name="us-east-1")
        client.create_bucket(Bucket="photos")
        for path in filter(os.path.isfile, tmp_path.rglob("*")):
            key = f"in/{path.relative_to(tmp_path)}"
            client.put_object(Bucket="photos", Key=key, Body=path.read_bytes())
        assert contents("s3://photos/in") == contents(tmp_path)
        assert contents("s3://photos/in/list.txt") == {"a b/%20[1].jpg": b"1"}
    finally:
        server.stop()
