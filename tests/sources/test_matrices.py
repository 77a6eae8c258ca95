import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.datasets import dump_svmlight_file

from cgc_spark.errors import InputError
from cgc_spark.sources import matrix_batches
from cgc_spark.sources.matrices import read_ids, read_matrix

VALUES = np.random.default_rng(0).integers(-3, 9, (7, 4)).clip(0) / 8 + np.eye(7, 4) / 16
IDS = [f"00{row}" for row in range(7)]
FRAME = pd.DataFrame(VALUES, pd.Index(IDS, name="id"))
EXPORT = pd.DataFrame({"id": IDS, "features": VALUES.tolist(), "converted": False})
CODEBOOK = pd.DataFrame({"word": range(7), "centre": VALUES.tolist()})
NUMBERS = list("0123456")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(matrix_batches, "_MAX_ROWS_PER_BATCH", 3)


def whole(path, **options):
    batches = list(read_matrix(path, **options))
    assert all(batch.values.dtype == np.float32 for batch in batches)
    ids = None if batches[0].ids is None else [name for batch in batches for name in batch.ids]
    return ids, np.concatenate([batch.values for batch in batches]).tolist()


WRITERS = {
    "spaces.dat": (None, lambda path: np.savetxt(path, VALUES, newline=" \r\n")),
    "comment.txt": (None, lambda path: np.savetxt(path, VALUES, header="4 by 7")),
    "bare.csv": (None, lambda path: np.savetxt(path, VALUES, delimiter=",")),
    "numbered.csv": (None, lambda path: (FRAME + 0.0).to_csv(path, index=False)),
    "index.csv": (NUMBERS, lambda path: pd.DataFrame(VALUES).to_csv(path)),
    "ids.csv": (IDS, lambda path: FRAME.assign(label=3).to_csv(path, encoding="utf-8-sig")),
    "no_header.tsv": (IDS, lambda path: FRAME.to_csv(path, sep="\t", header=False)),
    "ids.txt": (IDS, lambda path: FRAME.to_csv(path, sep=" ")),
    "german.csv": (IDS, lambda path: FRAME.to_csv(path, sep=";", decimal=",")),
    "german_bare.csv": (
        None,
        lambda path: FRAME.to_csv(path, sep=";", decimal=",", header=False, index=False),
    ),
    "export.csv": (IDS, lambda path: EXPORT.to_csv(path, index=False)),
    "codebook.csv": (NUMBERS, lambda path: CODEBOOK.to_csv(path, index=False)),
    "rows.npy": (None, lambda path: np.save(path, VALUES.astype(">f4"))),
    "columns.npy": (None, lambda path: np.save(path, np.asfortranarray(VALUES))),
    "zero.svm": (None, lambda path: dump_svmlight_file(VALUES, range(7), str(path), comment="x")),
    "one.svm": (None, lambda p: dump_svmlight_file(VALUES, range(7), str(p), zero_based=False)),
    "wide.parquet": (IDS, lambda path: FRAME.rename(columns=str).to_parquet(path)),
    "export.parquet": (IDS, EXPORT.to_parquet),
    "codebook.parquet": (NUMBERS, CODEBOOK.to_parquet),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_matrix(tmp_path, name):
    ids, write = WRITERS[name]
    write(tmp_path / name)
    assert whole(tmp_path / name) == whole(tmp_path / name, width=4) == (ids, VALUES.tolist())
    with pytest.raises(InputError, match=rf"{name}, line \d"):
        whole(tmp_path / name, width=3)


def test_first_lines_count_titles(tmp_path):
    (tmp_path / "m.csv").write_text("Features\n\nid,a,b\n" + "x,1,2\n" * 4)
    assert [batch.first_line for batch in read_matrix(tmp_path / "m.csv")] == [4, 7]


def test_a_long_exported_row_and_a_guarded_id(tmp_path):
    row = [0.123046875] * 21_504
    (tmp_path / "m.csv").write_text(f'id,features\n\'=a.jpg,"{json.dumps(row)}"\n')
    assert whole(tmp_path / "m.csv") == (["=a.jpg"], [row])


def test_spark_vectors(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0]}
    sparse = {"type": 0, "size": 2, "indices": [1], "values": [3.0]}
    kinds = [pa.int8(), pa.int32(), pa.list_(pa.int32()), pa.list_(pa.float64())]
    vectors = pa.array([dense, sparse], pa.struct(zip(dense, kinds, strict=True)))
    pq.write_table(pa.table({"features": vectors}), tmp_path / "part-0.parquet")
    assert whole(tmp_path) == (None, [[1, 2], [0, 3]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 2 3\n" * 4 + "\n1 2\n", "line 6: 2 values"),
        ("1 2\n" + "1 2 3\n" * 4, "line 1: 2 values"),
        ("5,2\n3,4,5\n5,6\n", "line 2: 3 values"),
        ("1 2\n3 nan\n", "line 2: value 2 is nan"),
        ("1 2\n3 1e60\n", "line 2: value 2 is 1e"),
        ("id,a,b\nx,1,2\ny,,2\n", "line 3: '' is not"),
        ("#DIV/0!,2,3\n4,5,6\n7,8,9\n", "line 1: '#DIV/0!' is not"),
        ("id;a;b\nx;1,250;2\n", "line 2: the comma"),
        ("id;a;b\nx;1\u00a0250;2\n", "line 2: .* is not a number"),
        ("id,a,b\nx,1,2\nTotal,1,2\n", "line 3: a row of totals"),
        ("word,a,b\n1,1,2\n0,3,4\n", "line 2: word 1"),
        ("1 1:2\n1 1:x\n", "line 2"),
        ("id,a,b\n", "no rows"),
    ],
)
def test_faults_name_their_line(tmp_path, content, message):
    (tmp_path / "m.txt").write_text(content, "utf-8")
    with pytest.raises(InputError, match=f"m.txt.*{message}"):
        whole(tmp_path / "m.txt")


def test_faults_in_binary_files(tmp_path):
    pq.write_table(pa.table({"features": [[1.0, 2.0]] * 4 + [[1.0]]}), tmp_path / "m.parquet")
    with pytest.raises(InputError, match="line 5: 1 values"):
        whole(tmp_path / "m.parquet")
    np.save(tmp_path / "m.npy", VALUES)
    (tmp_path / "m.npy").write_bytes((tmp_path / "m.npy").read_bytes()[:-9])
    with pytest.raises(InputError, match="ends before"):
        whole(tmp_path / "m.npy")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", "\ufeff007\r\na, b.jpg\r\n\r\n"),
        ("ids.csv", 'id\n007\n"a, b.jpg"\n'),
        ("ids.csv", 'label,id\ncat,007\ndog,"a, b.jpg"\n'),
    ],
)
def test_ids(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert list(read_ids(tmp_path / name)) == ["007", "a, b.jpg"]
