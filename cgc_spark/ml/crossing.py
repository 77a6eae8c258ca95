"""The cross-codebook transform: one codebook's features, converted for another's classifier."""

from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from pyspark.ml import Estimator
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from cgc_spark.errors import InputError
from cgc_spark.learning.transform.plan import plan_transform
from cgc_spark.ml.encoding import features_metadata
from cgc_spark.ml.params import Stage, param
from cgc_spark.ml.persistence import FittedStage, check_stamp, field_of, maker_of
from cgc_spark.ml.rows import add_column, column_named, sum_rows
from cgc_spark.pipeline.transform import load_transform
from cgc_spark.stages import session
from cgc_spark.stages.auxiliary import accumulate_pairs
from cgc_spark.workspace.tables import VECTOR
from cgc_spark.workspace.workspace import Location


class CrossCodebookModel(FittedStage):
    """Converts Vectors, or the lists of floats in a workspace's `features` table."""

    _defaults: ClassVar = {"inputCol": "features", "outputCol": "convertedFeatures"}

    @classmethod
    def from_file(cls, transform: Location, **params: Any) -> Self:
        """What `cgc transform fit` wrote."""
        return cls.of(load_transform(transform), **params)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        name, spare, transform = self.getInputCol(), f"{self.uid}_input", self.fitted
        check_stamp(dataset, name, transform.source)
        values = column = column_named(dataset, name)
        if isinstance(field_of(dataset, name).dataType, VectorUDT):
            values = sql.when(column.isNotNull(), vector_to_array(column, "float32"))
        shared = dataset.sparkSession.sparkContext.broadcast(transform)
        return add_column(
            self,
            dataset.withColumn(spare, values.cast("array<float>")),
            [spare],
            lambda: nullcontext(lambda row: shared.value.apply(row[None])[0]),
            VECTOR,
            features_metadata(transform.target, transform.target_dimension, None),
        ).drop(spare)


class CrossCodebook(Stage, Estimator):
    """Learns from auxiliary images with two feature columns. Its model needs only `inputCol`."""

    targetCol = param("targetCol", "the same images' features under the classifier's codebook")
    method = param("method", "ridge, sharp, lstsq or reassign")
    _defaults: ClassVar = CrossCodebookModel._defaults | {"targetCol": "target", "method": "ridge"}

    def _fit(self, dataset: DataFrame) -> CrossCodebookModel:
        columns = [self.getInputCol(), self.getTargetCol()]
        source, target = (maker_of(dataset, column, "features") for column in columns)
        if source is None or target is None:
            raise InputError("Fit a transform on features made from images, not converted ones.")
        plan = plan_transform(source, target, self.getMethod(), has_auxiliary=True)
        with session.using(dataset.sparkSession):
            sums = sum_rows(
                self,
                dataset,
                columns,
                lambda: nullcontext(lambda *pair: [v.toArray().astype(np.float32) for v in pair]),
                lambda rows: accumulate_pairs(plan, ((key, x, y) for key, (x, y) in rows)),
            )
        return CrossCodebookModel.of(plan.solve(sums), self)
