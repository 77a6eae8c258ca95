"""The whole recipe."""

from typing import Any, Self

from pydantic import Field, model_validator

from cgc_spark.recipe.classifier import ClassifierSettings
from cgc_spark.recipe.features import (
    CodebookSettings,
    DescriptorSettings,
    EncodingSettings,
    GraphSettings,
    ImageSettings,
    check_compatible,
)
from cgc_spark.recipe.section import Section


class RunSettings(Section):
    """How a job runs. These change no result, so they may differ from one run to the next."""

    max_rejected: float = Field(0.1, ge=0, le=1)
    image_seconds: float = Field(60, gt=0)
    part_images: int = Field(1024, ge=1, le=100_000)


class Recipe(Section):
    seed: int = Field(0, ge=0, lt=2**31)
    keep_dense_descriptors: bool = False
    images: ImageSettings = ImageSettings()
    descriptors: DescriptorSettings = DescriptorSettings()
    codebook: CodebookSettings = CodebookSettings()
    graph: GraphSettings = GraphSettings()
    encoding: EncodingSettings = EncodingSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    run: RunSettings = RunSettings()

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        check_compatible(self.descriptors, self.codebook, self.graph, self.encoding)
        return self

    @property
    def stores_descriptors(self) -> bool:
        """Keypoints are slow to find and small to keep; dense descriptors are the reverse."""
        return self.descriptors.kind == "sift" or self.keep_dense_descriptors

    def flat(self) -> dict[str, Any]:
        """Every setting under its dotted key."""
        return flatten(self.model_dump(mode="json"))

    def differences(self, other: "Recipe") -> dict[str, tuple[Any, Any]]:
        """The settings that would change a result, as (ours, theirs)."""
        theirs = other.flat()
        return {
            key: (value, theirs[key])
            for key, value in self.flat().items()
            if value != theirs[key] and not key.startswith("run.")
        }


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat
