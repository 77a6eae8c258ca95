"""Saving and loading codebooks, graphs, classifiers and transforms."""

import dataclasses
import importlib
import os
import pkgutil
import posixpath
from typing import Any

from cgc_spark import locations
from cgc_spark.errors import InputError
from cgc_spark.recipe.section import Section
from cgc_spark.workspace.artefacts import read_fitted, write_fitted
from cgc_spark.workspace.manifest import Artefact
from cgc_spark.workspace.storage import Storage, output_file, unique_name

_PACKAGES = ("cgc_spark.recipe", "cgc_spark.coding", "cgc_spark.learning")


def store(storage: Storage, folder: str, fitted: Any, made_from: str, **facts: Any) -> Artefact:
    path = f"{folder}/models/{unique_name('parquet')}"
    with storage.create(path) as stream:
        content = write_fitted(fitted, stream)
    return Artefact(path=path, fingerprint=content, made_from=made_from, facts=facts)


def fetch(storage: Storage, artefact: Artefact | None) -> Any:
    return load(storage.location(artefact.path)) if artefact else None


def save(fitted: Any, location: str | os.PathLike[str]) -> None:
    with output_file(location) as stream:
        write_fitted(fitted, stream)


def load(location: str | os.PathLike[str]) -> Any:
    location = locations.absolute(location)
    folder, name = posixpath.split(location)
    try:
        with Storage(folder).open(name) as file:
            return read_fitted(file, location, find_class)
    except FileNotFoundError:
        raise InputError(f"{location} does not exist.") from None


def find_class(name: str) -> type:
    """Files name a class and not its module, which is then free to move."""
    for package in map(importlib.import_module, _PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            found = getattr(importlib.import_module(module.name), name, None)
            if isinstance(found, type) and (
                dataclasses.is_dataclass(found) or issubclass(found, Section)
            ):
                return found
    raise InputError(f"This release has no {name!r}, which the file holds. Upgrade cgc-spark.")
