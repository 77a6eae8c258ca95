"""What a feature vector's columns mean."""

from dataclasses import dataclass

import numpy as np

from cgc_spark.recipe.features import DescriptorSettings, EncodingSettings


@dataclass(frozen=True)
class FeatureSpace:
    """Vectors are comparable only when their spaces have one fingerprint.

    A vector is one block of columns for each pyramid cell, level by level and row-major within a
    level. In a bag of words a block has one column for each word. `encoding.pair_columns` follow.
    """

    fingerprint: str
    dimension: int
    encoding: EncodingSettings
    # Imported features may come without a codebook, and their extractor is unknown.
    centres: np.ndarray | None
    descriptors: DescriptorSettings | None
    # Each word's community, where the vector ends in counts of their pairs.
    communities: np.ndarray | None = None
