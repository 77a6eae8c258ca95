"""Finding the id and label columns of a table by their names."""

import re
from collections.abc import Collection, Sequence

from cgc_spark.errors import InputError

ID_NAMES = frozenset(
    {
        *("id", "ids", "key", "imageid", "imgid", "photoid", "name", "imagename", "imgname"),
        *("file", "files", "filename", "filenames", "fname", "imagefile", "imagefilename"),
        *("path", "paths", "filepath", "imagepath", "imgpath", "image", "images", "img", "photo"),
    }
)
LABEL_NAMES = frozenset(
    {
        *("label", "labels", "labelname", "class", "classes", "classname", "cls", "target"),
        *("category", "categories", "tag", "tags", "concept", "concepts"),
    }
)


def plain(name: str) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def named(columns: Sequence[str], known: Collection[str]) -> list[str]:
    return [column for column in columns if plain(column) in known]


def choose(
    columns: Sequence[str], asked: str | None, candidates: Sequence[str], option: str, path: str
) -> str | None:
    """The column that the user asked for, or else the only candidate."""
    if asked is not None:
        candidates = [asked] if asked in columns else named(columns, {plain(asked)})
        if not candidates:
            raise InputError(
                f"{path} has no column {asked!r}. Give {option} one of: {', '.join(columns[:20])}."
            )
    if len(candidates) > 1:
        raise InputError(
            f"{path} has the columns {', '.join(candidates[:20])}. Choose one with {option}."
        )
    return candidates[0] if candidates else None
