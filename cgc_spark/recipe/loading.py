"""Recipes from built-in names, TOML files and KEY=VALUE overrides."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cgc_spark.errors import InputError
from cgc_spark.recipe.recipe import Recipe, flatten

RecipeName = str | os.PathLike[str] | Recipe | None
Overrides = Mapping[str, Any] | None

_PACKAGE = Path(__file__).parents[1]
# The wheel carries conf/ inside the package, and a checkout beside it.
_BUILT_IN = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.toml"))


def load_recipe(
    name: RecipeName = None, settings: Overrides = None, *, remembered: Recipe | None = None
) -> Recipe:
    """The named recipe, else the remembered one, else `default`, with `settings` laid over it."""
    chosen = name or remembered or "default"
    values = chosen.flat() if isinstance(chosen, Recipe) else _read(os.fspath(chosen))
    values |= flatten(dict(settings or {}))
    known = Recipe().flat()
    nested: dict[str, Any] = {}
    for key, value in values.items():
        if key not in known:
            nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
            nearest = next((k for k in known if k.endswith(f".{key}")), nearest)
            raise InputError(f"Unknown recipe key {key!r}. Did you mean {nearest!r}?")
        if isinstance(known[key], list) and isinstance(value, int):
            value = [value]
        section, _, field = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[field] = value
    try:
        return Recipe.model_validate(nested)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(part for part in fault["loc"] if isinstance(part, str))
        subject = f"{key} = {values[key]!r}" if key in values else key or "recipe"
        message = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"Bad setting {subject}: {message}.") from None


def parse_overrides(pairs: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE pairs. A value is TOML, or else plain text."""
    settings = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as codebook.size=512, not {pair!r}.")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text
    return settings


def _read(name: str) -> dict[str, Any]:
    names = built_in_names()
    if name in names:
        return _parse(_BUILT_IN / f"{name}.toml")
    if not os.path.isfile(name):
        raise InputError(f"No recipe {name!r}: give a TOML file or one of {', '.join(names)}.")
    values = _parse(Path(name))
    base = values.pop("base", "default")
    if base not in names:
        raise InputError(f"{name}: base must be one of {', '.join(names)}, not {base!r}.")
    return _read(base) | values


def _parse(path: Path) -> dict[str, Any]:
    try:
        return flatten(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}.") from None
