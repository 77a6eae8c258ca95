import csv
import json

import numpy as np
import pyarrow as pa
import pytest

from cgc_spark import fitted
from cgc_spark.coding.codebook import Codebook
from cgc_spark.errors import InputError
from cgc_spark.workspace.output import write_output
from cgc_spark.workspace.tables import SCHEMAS


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", " =1"])
def test_csv_text_cannot_run_as_a_formula(tmp_path, text):
    row = {"id": text, "label": text, "labels": [text], "scores": [(text, -0.5)]}
    table = pa.Table.from_pylist([row, {"id": 'a,"b"=.jpg'}], SCHEMAS["predictions"])
    write_output(tmp_path / "out.csv", table.schema, [table])
    first, second = read_csv(tmp_path / "out.csv")
    assert first["id"] == first["label"] == f"'{text}"
    assert (json.loads(first["labels"]), json.loads(first["scores"])) == ([text], {text: -0.5})
    assert second == {"id": 'a,"b"=.jpg', "label": "", "labels": "", "scores": ""}


def test_csv_keeps_every_bit_of_a_vector(tmp_path):
    vector = np.random.default_rng(0).normal(size=50).astype(np.float32) ** 9
    table = pa.Table.from_pylist([{"id": "a", "features": vector}], SCHEMAS["features"])
    write_output(tmp_path / "out.csv", table.schema, [table])
    read = json.loads(read_csv(tmp_path / "out.csv")[0]["features"])
    np.testing.assert_array_equal(np.float32(read), vector)


def test_a_failed_export_leaves_the_old_file(tmp_path):
    def failing():
        yield SCHEMAS["features"].empty_table()
        raise OSError("disk full")

    (tmp_path / "out.parquet").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_output(tmp_path / "out.parquet", SCHEMAS["features"], failing())
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {"out.parquet": "old"}


def test_a_damaged_model_is_not_loaded(tmp_path):
    centres = np.random.default_rng(0).integers(0, 256, (64, 128), np.uint8)
    fitted.save(Codebook(centres), path := tmp_path / "model.parquet")
    np.testing.assert_array_equal(fitted.load(path).centres, centres)
    data = bytearray(path.read_bytes())
    data[4000] ^= 1
    path.write_bytes(data)
    with pytest.raises(OSError, match="CRC"):
        fitted.load(path)
    path.write_text("id,label\n")
    with pytest.raises(InputError, match="not a model"):
        fitted.load(path)
