"""The label layouts of NUS-WIDE and ImageCLEF, which spread over several files."""

import posixpath
import re

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.sources import files, text
from cgc_spark.sources.label_cells import as_flag
from cgc_spark.sources.label_rows import LabelRows, Labels, from_flags
from cgc_spark.sources.source import Source

_CONCEPT_FILE = re.compile(r"Labels_(.+?)(?:_(Train|Test))?\.txt", re.IGNORECASE)
_NUMBERED = re.compile(r"(\d+)[\s,;:]+(\S.*)")


def imageclef_concepts(path: str, count: int) -> list[str]:
    """The names in a concepts file beside `path`; without one, the columns are numbered."""
    folder, own = posixpath.split(path)
    beside = [
        f"{folder}/{name}"
        for name in files.children(folder)
        if name != own and re.fullmatch(r"[^.]*concept.*\.txt", name, re.IGNORECASE)
    ]
    if not beside:
        return [f"concept_{index:0{len(str(count - 1))}}" for index in range(count)]
    fitting = {tuple(found) for found in map(_concept_names, beside) if len(found) == count}
    if len(fitting) != 1:
        raise InputError(
            f"{path} has {count} columns of flags, which {' and '.join(beside)} cannot name. "
            f"Keep one concepts file beside it, with {count} lines."
        )
    return list(fitting.pop())


def _concept_names(path: str) -> list[str]:
    lines = [line for _, line in _filled_lines(path)]
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    if len(numbered) < len(lines):
        return lines
    return [match[2] for match in sorted(numbered, key=lambda match: int(match[1]))]


def read_nus_wide(folder: str, source: Source | None) -> LabelRows:
    """One file of 0/1 lines for each concept, joined by row with a list of the images."""
    parts: dict[str, dict[str, str]] = {}
    for name in files.children(folder):
        if match := _CONCEPT_FILE.fullmatch(name):
            parts.setdefault((match[2] or "").lower(), {})[match[1]] = f"{folder}/{name}"
    if not parts:
        raise InputError(
            f"{folder} is a folder with no Labels_<concept>.txt files. "
            "Give a label file, or --labels folders for class folders."
        )
    concepts = sorted({concept for paths in parts.values() for concept in paths})
    ids: list[str] = []
    labels: list[Labels] = []
    splits: list[str | None] = []
    lines: list[int] = []
    for split, paths in sorted(parts.items(), reverse=True):
        if not split and len(parts) > 1:
            continue  # the same labels again, without their split
        if absent := sorted(set(concepts) - set(paths)):
            raise InputError(f"{folder} has no {split} file for {absent[0]!r}. Add it.")
        flags = {paths[concept]: _flags(paths[concept]) for concept in concepts}
        count = len(next(iter(flags.values())))
        listing, images = _images(folder, split, source, count)
        for path, column in flags.items():
            if len(column) != len(images):
                raise InputError(
                    f"{path} has {len(column):,} rows, but {listing} has {len(images):,}. "
                    "They are joined by row, so give files of the same images."
                )
        ids += [name for _, name in images]
        lines += [line for line, _ in images]
        labels += from_flags(np.stack(list(flags.values()), axis=1), concepts)
        splits += [split or None] * len(images)
    return LabelRows(ids, labels, splits, lines, concepts)


def _images(
    folder: str, split: str, source: Source | None, count: int
) -> tuple[str, list[tuple[int, str]]]:
    parent = posixpath.dirname(folder)
    for near in (folder, parent, posixpath.dirname(parent)):
        for place in (near, f"{near}/ImageList"):
            for name in ("Imagelist.txt", "ImageList.txt", "imagelist.txt"):
                if files.exists(path := f"{place}/{split.title()}{name}"):
                    return path, _filled_lines(path)
    if source is None and not split:  # imported features with no ids are numbered by row
        return "the first concept", [(row + 1, str(row)) for row in range(count)]
    if source is not None and source.kind == "list" and not split:
        return source.location, _filled_lines(source.location)
    raise InputError(
        f"The labels in {folder} are joined by row with a list of the images. "
        f"Put {split.title()}Imagelist.txt in that folder."
    )


def _filled_lines(path: str) -> list[tuple[int, str]]:
    numbered = enumerate(map(str.strip, text.lines(path)), 1)
    return [(number, line) for number, line in numbered if line]


def _flags(path: str) -> np.ndarray:
    lines = list(text.lines(path))
    meanings = {}
    for line in dict.fromkeys(lines):
        if cell := line.strip():
            # One published file has a large negative number in place of a 0.
            meanings[line] = False if re.fullmatch(r"-\d+", cell) else as_flag(cell)
            if meanings[line] is None:
                raise InputError(f"{path}, line {lines.index(line) + 1}: {cell!r}. Write 1 or 0.")
    return np.array([meanings[line] for line in lines if line in meanings], bool)
