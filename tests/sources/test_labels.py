import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cgc_spark.errors import InputError
from cgc_spark.sources.labels import (
    folder_label,
    folder_split,
    match_keys,
    match_labels,
    read_labels,
)
from cgc_spark.sources.listing import open_source

SCENES = {"a.jpg": ["sea"], "b.jpg": ["sea", "sky"], "c.jpg": []}
WIDE = "id,sea,sky\na.jpg,1,0\nb.jpg,1,1\nc.jpg,0,0\n"
LIST = 'id,labels\na.jpg,sea\nb.jpg,"sky,sea"\nc.jpg,\n'


def by_id(table, column="labels"):
    return dict(zip(table["id"].to_pylist(), table[column].to_pylist(), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "labels.csv").write_bytes(content.encode(errors="surrogateescape"))
        return read_labels(tmp_path / "labels.csv", None, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        WIDE,
        LIST,
        WIDE.replace("0", "-1"),
        WIDE.replace("0", "FALSE").replace("1", "True"),
        WIDE.replace("0", "").replace("1", "x"),
        WIDE.replace(",", ";").replace("1", "1,0"),
        WIDE.replace(",", "\t"),
        WIDE.replace(",", " , "),
        WIDE.replace(",", " "),
        WIDE.replace("id", ""),
        WIDE.replace("id", "Bild"),
        WIDE + "d.jpg,,\n",
        WIDE + WIDE,
        "\ufeff" + WIDE.replace("\n", ",\r\n,,,\r\n"),
        "My labels,,\nExported,2020-01-01,\n\n" + WIDE.replace("id", "File Name"),
        "sep=;\n" + WIDE.replace(",", ";"),
        ",id,sea,note,sky\n0,a.jpg,1,fine,0\n1,b.jpg,1,,1\n2,c.jpg,0,dark,0\n",
        LIST.replace('"sky,sea"', "sky|sea"),
        LIST.replace("sky,sea", "sky, sea").replace("labels", "label"),
        "id,tags\na.jpg,['sea']\nb.jpg,['sky' 'sea']\nc.jpg,[]\nd.jpg,\n",
        "a.jpg;sea\nb.jpg;sky,sea\nc.jpg;\n",
        "a.jpg sea\nb.jpg sky sea\nc.jpg\n",
        "id,label,confidence\na.jpg,sea,1\nb.jpg,sea,1\nb.jpg,sky,1\nc.jpg,sky,0\n",
    ],
)
def test_layouts_and_resavings_agree(read, content):
    assert by_id(read(content)) == SCENES


def test_wide_and_list_give_equal_tables(read):
    assert read(WIDE).equals(read(LIST), check_metadata=True)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id,label\n01,007\n02,NA\n03,None\n04,\n", {"01": ["007"], "02": ["NA"], "03": ["None"]}),
        ("id,label\na,0\nb,1\n", {"a": ["0"], "b": ["1"]}),
        ("id,sea\na,0\nb,1\n", {"a": [], "b": ["sea"]}),
        ("id,digit\na,0\nb,1\nc,2\n", {"a": ["0"], "b": ["1"], "c": ["2"]}),
        ("id,label\nd/a,x1\n.\\d\\a,x2\nb,x1\n", {"d/a": ["x1", "x2"], "b": ["x1"]}),
        ("id,tags\na,sea sky\nb,sea\nc,sky\n", {"a": ["sea", "sky"], "b": ["sea"], "c": ["sky"]}),
        ("id,labels\na,sea\u00a0lion\nb,sea\n", {"a": ["sea lion"], "b": ["sea"]}),
        ('id,label\na,"pike, Esox"\nb,cod\n', {"a": ["pike, Esox"], "b": ["cod"]}),
        ("my a.jpg 3\nb.jpg 4\n", {"my a.jpg": ["3"], "b.jpg": ["4"]}),
        ("Nummer;Art\n1;Hund\n2;Katze\n", {"1": ["Hund"], "2": ["Katze"]}),
        ("1,photo\n2,target\n", {"1": ["photo"], "2": ["target"]}),
        ("id,file,label\n1,a.jpg,cat\n2,b.jpg,dog\n", {"a.jpg": ["cat"], "b.jpg": ["dog"]}),
        ("id,key,tag\na,1,0\nb,0,1\nc,0,0\n", {"a": ["key"], "b": ["tag"], "c": []}),
    ],
)
def test_what_cells_mean(read, content, expected):
    assert by_id(read(content)) == expected


def test_splits_lines_and_concepts_with_no_positive(read):
    table = read("id,sea,ice,Split\n\na,1,0,Train\nb,0,0,val\nc,1,0,\n")
    assert by_id(table, "split") == {"a": "train", "b": "test", "c": None}
    assert by_id(table, "line") == {"a": 3, "b": 4, "c": 5}
    assert json.loads(table.schema.metadata[b"concepts"]) == ["ice", "sea"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WIDE + "a.jpg,0,1\n", "line 5: 'a.jpg' conflicts with line 2"),
        (WIDE + "d.jpg,2,1\n", "line 5: sea is '2'"),
        (WIDE + "d.jpg,1\n", "line 5: sky is empty"),
        (LIST + "d.jpg,sea,sky\n", "line 5: 3 cells"),
        (LIST + 'd.jpg,"sea\ne.jpg,sky\n', "line 5: a quote"),
        (LIST + ",sea\n", "line 5: labels with no image id"),
        (LIST + "caf\udce9.jpg,sea\n", "line 5: not UTF-8"),
        ("id,label\n" + "".join(f"{n},cat\n" for n in range(30)) + "0,dog\n", "line 32.*line 2"),
        ("id,label,split\na,cat,train\na,cat,test\n", "another split"),
        ("id,label,split\na,cat,later\n", "line 2: the split is 'later'"),
        ("id,animal,colour\na,cat,red\n", "--label-column"),
        ("", "no labels"),
    ],
)
def test_faults_name_their_line(read, content, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        read(content)


def test_chosen_columns(read):
    table = read("id,code,animal,colour\n1,a,cat,red\n", id_column="code", label_column="Colour")
    assert by_id(table) == {"a": ["red"]}


@pytest.mark.parametrize(
    "columns",
    [{"labels": list(SCENES.values())}, {"sea": [True, True, False], "sky": [0.0, 1.0, 0.0]}],
)
def test_parquet(tmp_path, columns):
    pq.write_table(pa.table({"id": list(SCENES), **columns}), tmp_path / "part-0.parquet")
    assert by_id(read_labels(tmp_path / "part-0.parquet", None)) == SCENES
    assert by_id(read_labels(tmp_path, None)) == SCENES


def test_imageclef(tmp_path, read):
    (tmp_path / "concepts.txt").write_text("0\tsea\n1\tsky\n")
    assert by_id(read("a.jpg 1 0\nb.jpg 1 1\nc.jpg 0 0\n")) == SCENES
    assert by_id(read("{ab} 1 0\n{cd} 0 1\n")) == {"{ab}": ["sea"], "{cd}": ["sky"]}


def test_nus_wide(tmp_path):
    (tmp_path / "Labels_sea.txt").write_text("1\n1\n0\n")
    (tmp_path / "Labels_sky.txt").write_text("-1130179\r\n1\r\n0\r\n\r\n")
    assert by_id(read_labels(tmp_path, None)) == dict(zip("012", SCENES.values(), strict=True))
    (tmp_path / "Imagelist.txt").write_text("\n".join(SCENES))
    assert by_id(read_labels(tmp_path, None)) == SCENES
    (tmp_path / "Labels_sky.txt").write_text("0\n1\n")
    with pytest.raises(InputError, match=r"Labels_sky\.txt has 2 rows"):
        read_labels(tmp_path, None)


def matched(images, ids):
    rows = range(len(ids))
    table = pa.table({"id": ids, "labels": [[str(row)] for row in rows], "line": list(rows)})
    found = match_labels(pa.array(images), table, "labels.csv").to_pylist()
    for image, row in zip(images, found, strict=True):
        assert row is None or len(match_keys(pa.array([image, ids[row]])).unique()) == 1
    return found


@pytest.mark.parametrize(
    ("images", "ids", "expected"),
    [
        (["d/\u00e9.jpg"], [".\\d\\e\u0301.jpg"], [0]),
        (["\u00e9.jpg", "e\u0301.jpg"], ["e\u0301.jpg", "\u00e9.jpg"], [1, 0]),
        (["1.jpg", "d/1.jpg"], ["1.jpg"], [0, None]),
        (["s.tar/1.jpg", "s.tar/d/1.jpg"], ["d/1.jpg", "1.jpg"], [1, 0]),
        (["d/1.jpg", "e/1.jpg"], ["C:\\photos\\e\\1.jpg"], [None, 0]),
        (["d/v1.2.JPG", "007"], ["007.png", "v1.2"], [1, 0]),
        (["1.jpg", "21.png", "cat/2.jpg"], ["1.png", "dog/2.jpg"], [None] * 3),
    ],
)
def test_matching(images, ids, expected):
    assert matched(images, ids) == expected


@pytest.mark.parametrize(
    ("images", "ids"),
    [
        (["a/1.jpg", "b/1.jpg"], ["1.jpg"]),
        (["1.jpg", "1.png"], ["1"]),
        (["1.jpg"], ["a/1.jpg", "b/1.jpg"]),
        (["\u00e9.jpg"], ["\u00e9.jpg", "e\u0301.jpg"]),
    ],
)
def test_ambiguous_matches_are_refused(images, ids):
    with pytest.raises(InputError, match=r"labels\.csv, line \d"):
        matched(images, ids)


def test_many_ids_with_one_base_name():
    count = 5_000
    images = [f"all/{n}/0.jpg" for n in range(count)]
    table = pa.table({"id": [f"{n}/0" for n in reversed(range(count))]})
    assert match_labels(pa.array(images), table, "").to_pylist() == list(reversed(range(count)))


@pytest.mark.parametrize(
    ("name", "container", "label", "split"),
    [
        ("1.jpg", "", None, None),
        ("cat/2020/1.jpg", "", "cat", None),
        ("data/Train/cat/images/1.jpg", "", "cat", "train"),
        ("cat/val/1.jpg", "", "cat", "test"),
        ("test/1.jpg", "", None, "test"),
        ("train/1.jpg", "", "train", "train"),
        ("test/train/1.jpg", "", "train", "test"),
        ("all.zip/wrapper/cat/1.jpg", "all.zip", "cat", None),
        ("train.zip/cat/1.jpg", "train.zip", "cat", "train"),
        ("train/cat.tar.gz/1.jpg", "train/cat.tar.gz", "cat", "train"),
        ("cat/0.tar/1.jpg", "cat/0.tar", "cat", None),
        ("7", "test-00000.parquet", None, "test"),
    ],
)
def test_class_folders(tmp_path, name, container, label, split):
    source = open_source(tmp_path)
    assert folder_label(source, name, container) == label
    assert folder_split(source, name, container) == split


def test_class_folders_of_listed_paths(tmp_path):
    (tmp_path / "list.txt").touch()
    assert folder_label(open_source(tmp_path / "list.txt"), "/home/dev/x/cat/1.jpg", "") == "cat"
