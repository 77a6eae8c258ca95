import pytest

from tests.collection import TINY, write_collection


@pytest.fixture(scope="session")
def spark():
    from pyspark.sql import SparkSession

    from cgc_spark.stages import session

    with session.using(None) as started:
        yield started
    SparkSession.getActiveSession().stop()


@pytest.fixture
def photos(tmp_path):
    """Three class folders of eight images, for a test to change."""
    return write_collection(tmp_path / "photos")


@pytest.fixture(scope="session")
def fitted_run(spark, tmp_path_factory):
    """(images, workspace, summary) of one labelled run. Tests must not change either folder."""
    import cgc_spark

    root = tmp_path_factory.mktemp("fitted")
    images, workspace = write_collection(root / "photos"), root / "workspace"
    summary = cgc_spark.run(images, workspace, labels="folders", settings=TINY, spark=spark)
    return images, workspace, summary


@pytest.fixture
def own_run(fitted_run, tmp_path):
    """(images, workspace): a copy of `fitted_run` for a test to change."""
    import shutil

    from cgc_spark.workspace.workspace import Workspace

    images = shutil.copytree(fitted_run[0], tmp_path / "photos")
    workspace = shutil.copytree(fitted_run[1], tmp_path / "workspace")
    with Workspace(workspace).writing("run") as writer:
        snapshot = writer.manifest.published
        writer.publish(snapshot.but(inputs=snapshot.inputs.but(source=str(images))))
    return images, workspace
