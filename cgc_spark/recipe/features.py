"""The settings that decide an image's feature vector."""

from typing import Annotated, Literal

from pydantic import Field

from cgc_spark.recipe.section import Section

PatchWidth = Annotated[int, Field(ge=8, le=256, multiple_of=4)]
CellCount = Annotated[int, Field(ge=1, le=16)]


class ImageSettings(Section):
    long_side: int = Field(640, ge=16, le=4096)


class DescriptorSettings(Section):
    kind: Literal["sift", "dense"] = "dense"
    step: int = Field(4, ge=1, le=256)
    patches: tuple[PatchWidth, ...] = Field((16,), min_length=1)
    root: bool = False


class CodebookSettings(Section):
    size: int = Field(1024, ge=2, le=16384)
    engine: Literal["mllib", "lloyd"] = "mllib"
    sample_per_word: int = Field(100, ge=1, le=10_000)
    passes: int = Field(10, ge=1, le=1000)


class GraphSettings(Section):
    kind: Literal["auto", "knn", "rng", "gabriel", "grid"] = "auto"
    neighbours: int = Field(1, ge=1, le=64)


class EncodingSettings(Section):
    assign: Literal["nearest", "llc"] = "nearest"
    diffusion: Literal["none", "paper", "lazy"] = "none"
    pooling: Literal["sum", "max"] = "sum"
    pyramid: tuple[tuple[CellCount, CellCount], ...] = Field(((1, 1),), min_length=1)
    power: float = Field(1.0, gt=0, le=1)
    norm: Literal["l1", "l2"] = "l2"
