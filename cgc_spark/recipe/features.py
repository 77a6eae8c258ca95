"""The settings that decide an image's feature vector."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from cgc_spark.errors import InputError
from cgc_spark.recipe.section import Section

PatchWidth = Annotated[int, Field(ge=8, le=256, multiple_of=4)]
CellCount = Annotated[int, Field(ge=1, le=16)]
Reach = Annotated[int, Field(ge=1, le=1024)]


class ImageSettings(Section):
    long_side: int = Field(640, ge=16, le=4096)


class DescriptorSettings(Section):
    kind: Literal["sift", "dense"] = "dense"
    step: int = Field(4, ge=1, le=256)
    # Widths in pixels. One that is listed twice is also described on the mirrored image.
    patches: tuple[PatchWidth, ...] = Field((16,), min_length=1)
    root: bool = False
    # A dense cell's width over the blur's. VLFeat's 6 loses fine texture, and a point on scenes.
    sharpness: float = Field(12.0, ge=1, le=100)


class CodebookSettings(Section):
    size: int = Field(1024, ge=2, le=16384)
    engine: Literal["mllib", "lloyd"] = "mllib"
    sample_per_word: int = Field(100, ge=1, le=10_000)
    passes: int = Field(10, ge=1, le=1000)
    # Principal components to keep, with the two coordinates appended; 0 keeps plain descriptors.
    pca: int = Field(0, ge=0, le=126)
    # Passes of EM that grow the k-means words into a Gaussian mixture; 0 fits none.
    mixture_passes: int = Field(0, ge=0, le=1000)


class GraphSettings(Section):
    # "auto" is the grid for dense descriptors, and nearest neighbours for keypoints.
    kind: Literal["auto", "knn", "rng", "gabriel", "grid"] = "auto"
    neighbours: int = Field(1, ge=1, le=64)


class EncodingSettings(Section):
    assign: Literal["nearest", "llc", "vlad", "fisher"] = "nearest"
    # How many of its nearest words share a descriptor, in LLC and Fisher codes.
    neighbours: int = Field(5, ge=1, le=64)
    diffusion: Literal["none", "paper", "lazy"] = "none"
    # The paper's equation gives a word its column of P, and the paper's prose its row.
    paper_code: Literal["column", "row"] = "column"
    # The lazy walk leaves a word with this probability, along one of its strongest edges.
    walk_share: float = Field(0.25, gt=0, le=1)
    walk_edges: int = Field(8, ge=1, le=16384)
    # With the lazy walk, also count which of so many communities of words lies beside or below
    # which, at each reach in pixels. 0 counts nothing.
    communities: int = Field(0, ge=0, le=128)
    reaches: tuple[Reach, ...] = Field((6, 12, 24, 48), min_length=1, max_length=16)
    pooling: Literal["sum", "max"] = "sum"
    # The (rows, columns) of each level.
    pyramid: tuple[tuple[CellCount, CellCount], ...] = Field(((1, 1),), min_length=1)
    # "halving" is Lazebnik's: the last level weighs 1/2, the one before 1/4, the first two alike.
    level_weights: Literal["equal", "halving"] = "equal"
    # VLAD and Fisher only: where in descriptors.patches, counting from 0, a band of widths that is
    # pooled apart begins; and whether each word's offsets are scaled to unit length.
    band_starts: tuple[Annotated[int, Field(ge=1)], ...] = Field((), max_length=15)
    word_norm: bool = False
    power: float = Field(1.0, gt=0, le=1)
    norm: Literal["l1", "l2"] = "l2"

    @property
    def residual(self) -> bool:
        """Whether columns hold offsets from the words, and not amounts of each word."""
        return self.assign in ("vlad", "fisher")

    @property
    def pair_columns(self) -> int:
        """How many columns, after the pyramid's, count pairs of communities."""
        return 2 * len(self.reaches) * self.communities**2 if self.diffusion == "lazy" else 0

    @model_validator(mode="after")
    def _residuals_are_summed(self) -> Self:
        if self.residual and self.pooling != "sum":
            raise ValueError(f'{self.assign} vectors are sums; set encoding.pooling to "sum"')
        return self


def check_compatible(
    descriptors: DescriptorSettings,
    codebook: CodebookSettings,
    graph: GraphSettings,
    encoding: EncodingSettings,
) -> None:
    """Refuse sections that are each valid and cannot work together."""
    if graph.kind == "grid" and descriptors.kind != "dense":
        raise InputError('Keypoints lie on no grid; set graph.kind to "auto" or "knn".')
    if encoding.assign == "fisher" and not codebook.mixture_passes:
        raise InputError("Fisher vectors need a mixture; set codebook.mixture_passes to 1 or more.")
