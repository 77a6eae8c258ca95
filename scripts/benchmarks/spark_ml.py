"""Time the Spark ML stages.

python -m benchmarks.spark_ml IMAGES WORKSPACE
"""

import json
import sys

from cgc_spark import progress
from cgc_spark.ml import CrossCodebook, ImageFeaturizer, ImageFeaturizerModel, read_source
from cgc_spark.stages import session


def compute(frame):
    frame.write.format("noop").mode("overwrite").save()


def main(source, workspace):
    with progress.stopwatch() as seconds, session.using(None) as spark:
        with progress.stage("read_source"):
            images = read_source(source, spark).localCheckpoint()
        with progress.stage("ImageFeaturizer.fit"):
            own = ImageFeaturizer().fit(images)
        with progress.stage("transform"):
            compute(own.transform(images))
        target = ImageFeaturizerModel.from_workspace(workspace).setOutputCol("target")
        with progress.stage("CrossCodebook.fit, encoding 1,000 twice"):
            auxiliary = images.sample(min(1000 / images.count(), 1.0), seed=0)
            crossing = CrossCodebook().fit(target.transform(own.transform(auxiliary)))
        with progress.stage("transform and convert"):
            compute(crossing.transform(own.transform(images)))
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
