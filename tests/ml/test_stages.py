import datetime
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from pyspark.errors import PythonException
from pyspark.ml import Pipeline
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sql

import cgc_spark
from cgc_spark import fitted
from cgc_spark.errors import InputError
from cgc_spark.ml import (
    CrossCodebook,
    CrossCodebookModel,
    DescriptorExtractor,
    GraphCoder,
    ImageFeaturizer,
    ImageFeaturizerModel,
    VisualCodebook,
    read_source,
)
from cgc_spark.stages import sampling
from tests.collection import TINY, features_of


@pytest.fixture(scope="module")
def images(spark, fitted_run):
    frame = read_source(fitted_run[0], spark).cache()
    yield frame
    frame.unpersist()


@pytest.fixture(scope="module")
def chain(images):
    stages = [DescriptorExtractor(settings=TINY), VisualCodebook(), GraphCoder()]
    return Pipeline(stages=stages).fit(images)


@pytest.fixture
def published(fitted_run):
    return ImageFeaturizerModel.from_workspace(fitted_run[1])


def vectors(frame, column="features"):
    rows = frame.select("id", column).collect()
    return {image: None if v is None else v.toArray().tolist() for image, v in rows}


def test_the_chain_and_a_workspace_model_equal_the_batch(images, chain, published, fitted_run):
    expected = features_of(fitted_run[1])
    assert vectors(chain.transform(images)) == expected
    assert vectors(published.transform(images)) == expected


def test_the_featurizer_samples_the_images_that_the_batch_does(
    spark, images, fitted_run, tmp_path, monkeypatch
):
    monkeypatch.setattr(sampling, "_MIN_IMAGES", 10)
    cgc_spark.run(fitted_run[0], tmp_path / "w", settings=TINY | {"seed": 3}, spark=spark)
    model = ImageFeaturizer(settings=TINY).setSeed(3).fit(images.repartition(3))
    assert vectors(model.transform(images)) == features_of(tmp_path / "w")


def test_llc_reads_the_descriptors_column(images, chain, fitted_run):
    words = chain.stages[1].transform(chain.stages[0].transform(images))
    coder = GraphCoder(assign="llc", pooling="max", diffusion="none").fit(words)
    model = coder.pieces.model("features")
    assert model.recipe.encoding.assign == "llc"
    for image, vector in vectors(coder.transform(words)).items():
        assert vector == model.encode(fitted_run[0] / image).tolist()


def test_invalid_images_fail_vanish_or_get_a_null(spark, photos, published):
    (photos / "across/0.png").rename(photos / "across/_DSC[1].png")
    (photos / "empty.png").touch()
    (photos / "text.png").write_text("not an image")
    Image.new("L", (64, 64), 90).save(photos / "flat.png")
    null = spark.sql("select 'null' as id, cast(null as binary) as content")
    frame = read_source(photos, spark).union(null).coalesce(1)
    kept = vectors(published.setHandleInvalid("keep").transform(frame))
    invalid = {image for image, vector in kept.items() if vector is None}
    assert invalid == {"empty.png", "text.png", "flat.png", "null"}
    assert len(kept) == 28
    assert kept["across/_DSC[1].png"]
    skipped = vectors(published.setHandleInvalid("skip").transform(frame))
    assert skipped == {image: vector for image, vector in kept.items() if vector}
    flat = frame.where("id = 'flat.png'")
    with pytest.raises(PythonException, match=r"Cannot use 'flat\.png': no descriptors"):
        published.setHandleInvalid("error").transform(flat).collect()
    with pytest.raises(InputError, match=r"Cannot use 'flat\.png'"):
        ImageFeaturizer(settings=TINY).fit(flat)


def test_other_columns_pass_through_unchanged(spark, published, fitted_run):
    data = (fitted_run[0] / "down/1.png").read_bytes()
    when = datetime.datetime(2020, 5, 17, 1, 2, 3)
    rows = [(data, n, Vectors.sparse(3, {1: n}), when, {"k": [n]}, "x") for n in range(70)]
    frame = spark.createDataFrame(rows, ["content", "a.b", "v", "t", "m", "twice"]).coalesce(1)
    frame = frame.select("*", sql.lit(1).alias("twice", metadata={"note": "kept"}))
    result = published.transform(frame)
    assert result.columns == [*frame.columns, "features"]
    assert result.schema.fields[-2].metadata == {"note": "kept"}
    assert [row[:-1] for row in result.collect()] == [(*row, 1) for row in rows]


def test_mistakes_are_refused_before_any_job(images, chain, published):
    descriptors = chain.stages[0].transform(images)
    for attempt, message in [
        (lambda: ImageFeaturizer(size=3), "has no 'size'"),
        (lambda: ImageFeaturizer(codebookSize=1).fit(images), "codebook.size"),
        (lambda: ImageFeaturizer(inputCol="id").fit(images), "must hold the bytes"),
        (lambda: ImageFeaturizer(inputCol="image").fit(images), "must be named 'image'"),
        (lambda: published.copy().setHandleInvalid("zero").transform(images), "one of error"),
        (lambda: published.copy().setOutputCol("id").transform(images), "already exists"),
        (lambda: GraphCoder(inputCol="descriptors").fit(descriptors), "must hold words"),
        (lambda: VisualCodebook(settings={"descriptors.step": 9}).fit(descriptors), "earlier"),
        (
            lambda: chain.stages[1].transform(DescriptorExtractor(step=9).transform(images)),
            "other settings",
        ),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()


def test_the_transform_equals_the_commands(spark, images, published, fitted_run, tmp_path):
    folder, workspace, _ = fitted_run
    other, file = tmp_path / "other", tmp_path / "transform.parquet"
    cgc_spark.run(folder, other, settings=TINY | {"codebook.size": 12}, spark=spark)
    cgc_spark.fit_transform(workspace, other, file, auxiliary=folder, spark=spark)
    target = ImageFeaturizerModel.from_workspace(other, outputCol="target")
    both = target.transform(published.transform(images))
    ours = vectors(CrossCodebook().fit(both).transform(both), "convertedFeatures")
    stored = features_of(workspace)
    expected = fitted.load(file).apply(np.array(list(stored.values())))
    np.testing.assert_allclose([ours[image] for image in stored], expected, atol=1e-4)
    CrossCodebookModel.from_file(file).transform(both)
    with pytest.raises(InputError, match="another codebook"):
        CrossCodebookModel.from_file(file, inputCol="target").transform(both)


def test_an_estimator_keeps_its_params(spark, tmp_path):
    stage = ImageFeaturizer(
        recipe="paper-spm", codebookSize=np.int64(8), pyramid=[(1, 2)], settings={"seed": 5}
    )
    stage.save(str(tmp_path / "stage"))
    recipe = ImageFeaturizer.load(str(tmp_path / "stage"))._recipe()
    assert recipe == stage._recipe()
    assert (recipe.codebook.size, recipe.encoding.pyramid, recipe.seed) == (8, ((1, 2),), 5)


LOAD = """
import json, sys
from pyspark.ml import PipelineModel
from pyspark.sql import SparkSession

builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
frame = PipelineModel.load(sys.argv[1]).transform(spark.read.format("binaryFile").load(sys.argv[2]))
print(json.dumps(frame.first().features.toArray().tolist()))
"""


def test_a_saved_pipeline_loads_in_a_new_process(chain, fitted_run, tmp_path):
    chain.save(str(tmp_path / "model"))
    command = [sys.executable, "-c", LOAD, tmp_path / "model", fitted_run[0] / "spots/2.png"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == features_of(fitted_run[1])["spots/2.png"]
