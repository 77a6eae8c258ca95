"""The stages' Params, and the recipe that they add up to."""

import json
import os
from typing import Any, ClassVar

from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable

from cgc_spark.errors import InputError
from cgc_spark.recipe.loading import load_recipe
from cgc_spark.recipe.recipe import Recipe, flatten


def param(name: str, doc: str, converter: Any = TypeConverters.toString) -> Param:
    return Param(Params._dummy(), name, doc, converter)


def _plain(value: Any) -> Any:
    """As JSON holds it, so that a grid made by numpy can be saved."""
    return json.loads(json.dumps(value, default=lambda array: array.tolist()))


class Stage(Params, DefaultParamsReadable, DefaultParamsWritable):
    """Params are keyword arguments, and each has MLlib's `setName` and `getName`."""

    inputCol = param("inputCol", "the input column")
    outputCol = param("outputCol", "the column to add")
    idCol = param("idCol", "names an image in errors and picks it for samples, if it is there")
    handleInvalid = param(
        "handleInvalid",
        "what an unreadable, flat or null image gives: error, skip (no row) or keep (a null)",
    )
    _defaults: ClassVar[dict[str, str]] = {}

    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(idCol="id", handleInvalid="error", **self._defaults)
        self.setParams(**params)

    def setParams(self, **params: Any) -> Any:
        if unknown := [name for name in params if not self.hasParam(name)]:
            known = ", ".join(each.name for each in self.params)
            raise InputError(f"{type(self).__name__} has no {unknown[0]!r}. Choose from {known}.")
        return self._set(**params)

    def __getattr__(self, attribute: str) -> Any:
        verb, name = attribute[:3], attribute[3:4].lower() + attribute[4:]
        if verb not in ("get", "set") or not isinstance(getattr(type(self), name, None), Param):
            raise AttributeError(f"{type(self).__name__} has no attribute {attribute!r}")
        if verb == "get":
            return lambda: self.getOrDefault(name) if self.isDefined(name) else None
        return lambda value: self._set(**{name: value})


# The Params that are short for one recipe key.
_KEYS = {
    "longSide": "images.long_side",
    "descriptorKind": "descriptors.kind",
    "step": "descriptors.step",
    "patches": "descriptors.patches",
    "seed": "seed",
    "codebookSize": "codebook.size",
    "engine": "codebook.engine",
    "graphKind": "graph.kind",
    "assign": "encoding.assign",
    "diffusion": "encoding.diffusion",
    "pooling": "encoding.pooling",
    "pyramid": "encoding.pyramid",
}


def _setting(name: str) -> Param:
    return param(name, f"the recipe's {_KEYS[name]}", _plain)


class HasRecipe(Stage):
    recipe = param("recipe", "a built-in recipe's name, or a TOML file", os.fspath)
    settings = param("settings", "recipe keys and their values; named Params win", _plain)

    def _recipe(self, upstream: Recipe | None = None, settled: tuple[str, ...] = ()) -> Recipe:
        """`upstream` made the input column, and has `settled` the keys that start so."""
        given = {each.name: value for each, value in self.extractParamMap().items()}
        settings = flatten(given.get("settings") or {})
        settings |= {key: given[name] for name, key in _KEYS.items() if given.get(name) is not None}
        inherited = upstream.flat() if upstream else {}
        inherited = {key: value for key, value in inherited.items() if key.startswith(settled)}
        recipe = load_recipe(given.get("recipe"), inherited | settings, remembered=upstream)
        for key, value in inherited.items():
            if recipe.flat()[key] != value:
                raise InputError(
                    f"The column {self.getInputCol()!r} was made with {key} = {value!r}. "
                    f"Set it on that earlier stage, not on {type(self).__name__}."
                )
        return recipe


class DescriptorParams(HasRecipe):
    longSide = _setting("longSide")
    descriptorKind = _setting("descriptorKind")
    step = _setting("step")
    patches = _setting("patches")


class CodebookParams(HasRecipe):
    seed = _setting("seed")
    codebookSize = _setting("codebookSize")
    engine = _setting("engine")


class EncodingParams(HasRecipe):
    graphKind = _setting("graphKind")
    assign = _setting("assign")
    diffusion = _setting("diffusion")
    pooling = _setting("pooling")
    pyramid = _setting("pyramid")
