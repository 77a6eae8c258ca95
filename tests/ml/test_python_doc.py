import re
from pathlib import Path

import numpy as np

from tests.collection import features_of

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_the_examples_run_in_order(spark, photos, monkeypatch):
    monkeypatch.chdir(photos.parent)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.DOTALL):
        exec(block, names)

    assert names["spark"] is spark
    assert names["label"] == "across"
    assert names["vector"].tolist() == features_of("photos.cgc")["across/0.png"]
    rows = names["labelled"].select("label", "prediction").collect()
    assert len(rows) == 24
    assert all(row.label == row.prediction for row in rows)
    assert min(names["tuned"].avgMetrics) > 0.8
    converted = {row.id: row.convertedFeatures for row in names["converted"].collect()}
    direct = names["new"].transform(names["images"]).select("id", "target").collect()
    assert np.mean([row.target.dot(converted[row.id]) for row in direct]) > 0.95
    names["images"].unpersist()
