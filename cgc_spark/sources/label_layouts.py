"""Which columns of a label file hold the ids, the labels and the split."""

from collections.abc import Sequence

import numpy as np

from cgc_spark.errors import InputError
from cgc_spark.sources import columns, names
from cgc_spark.sources.label_benchmarks import imageclef_concepts
from cgc_spark.sources.label_cells import SPLITS, as_flag, split_cells, tidy, tidy_labels
from cgc_spark.sources.label_rows import LabelRows, Labels, from_flags
from cgc_spark.sources.sheets import Column, Sheet

_SPLIT_NAMES = {"split", "set", "subset", "partition", "usage", "phase", "traintest"}
_PLURAL_NAMES = {"labels", "classes", "categories", "tags", "concepts"}
_PRESENCE_NAMES = {"confidence", "present", "value", "positive"}
# Below this share, images with two labels are more likely slips than a multi-label task.
_LEAST_REPEATS = 0.05


def interpret(sheet: Sheet, id_column: str | None, label_column: str | None) -> LabelRows:
    if len(sheet.columns) < 2 or not len(sheet.lines):
        raise InputError(
            f"{sheet.path} holds no labels. Give one row an image, with its id and its labels "
            "separated by a comma, semicolon or tab."
        )
    ids = find_ids(sheet, id_column)
    rest = [column for column in sheet.columns if column is not ids]
    split = next((column for column in rest if _is_split(column, len(rest))), None)
    rest = [column for column in rest if column is not split]
    rows = LabelRows(ids.cells(), [], _splits(sheet, split), sheet.lines.tolist())
    if not sheet.has_header and label_column is None:
        return _without_header(sheet, rest, rows)
    rest = [column for column in rest if column.name] or rest  # a pandas index has no name
    flags = [column for column in rest if _flag_share(column) >= 0.5]
    named = [
        column
        for column in _named(rest, columns.LABEL_NAMES)
        if len(flags) < 2
        or _flag_share(column) < 0.5
        or columns.plain(column.name) in ("label", "labels", "class")
    ]
    is_wide = len(flags) > 1 or (len(rest) == 1 and _flag_share(rest[0]) == 1)
    if is_wide and not named and label_column is None:
        return _wide(sheet, _concept_columns(rest), rows)
    label = _choose(sheet, label_column, named or rest, "--label-column")
    presence = [column for column in _named(rest, _PRESENCE_NAMES) if column is not label]
    return _listed(label, [column for column in presence if _flag_share(column) == 1], rows)


def find_ids(sheet: Sheet, asked: str | None) -> Column:
    named = _named(sheet.columns, columns.ID_NAMES)
    if len(sheet.lines) > 2:  # 'photo' or 'key' may be a concept
        named = [column for column in named if _flag_share(column) < 1]
    files = [column for column in sheet.columns if _holds_file_names(column)]
    both = [column for column in named if _holds_file_names(column)]
    first = next((column for column in sheet.columns if not _is_index(sheet, column)), None)
    candidates = both or named or files[:1] or [first or sheet.columns[0]]
    return _choose(sheet, asked, candidates, "--id-column")


def _is_index(sheet: Sheet, column: Column) -> bool:
    """The row numbers that pandas and R write under no name."""
    is_count = column.values[:3] in (["0", "1", "2"], ["1", "2", "3"])
    others = [other for other in sheet.columns if other is not column and _flag_share(other) < 1]
    return sheet.has_header and not column.name and is_count and bool(others)


def _holds_file_names(column: Column) -> bool:
    first = column.values[:100]
    return 2 * sum(map(names.looks_like_image, first)) > len(first)


def _named(among: Sequence[Column], known: frozenset[str] | set[str]) -> list[Column]:
    return [column for column in among if columns.plain(column.name) in known]


def _choose(sheet: Sheet, asked: str | None, candidates: list[Column], option: str) -> Column:
    if asked is None and len(candidates) == 1:
        return candidates[0]
    if not sheet.has_header:
        raise InputError(f"{sheet.path} has no header, which {option} needs. Add one.")
    every = [column.name for column in sheet.columns]
    name = columns.choose(every, asked, [column.name for column in candidates], option, sheet.path)
    if name is None:
        raise InputError(f"{sheet.path} has no column of labels. Add one.")
    return sheet.columns[every.index(name)]


def _flag_share(column: Column) -> float:
    """The share of the filled cells that say yes or no."""
    if len(column.values) > 100:
        return 0.0
    counts = np.bincount(column.codes, minlength=len(column.values))
    filled = counts[[bool(value) for value in column.values]].sum()
    flags = counts[[as_flag(value) is not None for value in column.values]].sum()
    return float(flags / filled) if filled else 0.0


def _is_split(column: Column, others: int) -> bool:
    if columns.plain(column.name) in _SPLIT_NAMES:
        return columns.plain(column.name) == "split" or any(
            value.lower() in SPLITS for value in column.values
        )
    sides = {SPLITS.get(value.lower()) for value in column.values[:100] if value}
    return others > 1 and sides == {"train", "test"}


def _splits(sheet: Sheet, column: Column | None) -> list[str | None]:
    if column is None:
        return [None] * len(sheet.lines)
    for code, value in enumerate(column.values):
        if value and value.lower() not in SPLITS:
            row = int(np.argmax(column.codes == code))
            raise sheet.fault(row, f"the split is {value!r}. Write train, val or test.")
    sides = [SPLITS.get(value.lower()) for value in column.values]
    return [sides[code] for code in column.codes.tolist()]


def _without_header(sheet: Sheet, rest: list[Column], rows: LabelRows) -> LabelRows:
    if len(rest) == 1:
        return _listed(rest[0], [], rows)
    if all(_flag_share(column) >= 0.5 for column in rest[:2]):
        concepts = imageclef_concepts(sheet.path, len(rest))
        named = [Column(n, c.values, c.codes) for n, c in zip(concepts, rest, strict=True)]
        return _wide(sheet, named, rows)
    if all("" not in column.values for column in rest):
        raise sheet.fault(0, "several columns and no header. Add a header that names the labels.")
    cells = zip(*(column.cells() for column in rest), strict=True)
    return rows._replace(labels=[tidy_labels(row) for row in cells])


def _listed(column: Column, presence: list[Column], rows: LabelRows) -> LabelRows:
    plural = columns.plain(column.name) in _PLURAL_NAMES
    meanings = split_cells(column.values, plural=plural)
    labels = [meanings[code] for code in column.codes.tolist()]
    concepts = {label for meaning in meanings for label in meaning or ()}
    if presence:  # a row such as 'a.jpg,cat,0' denies its label
        stated = zip(labels, presence[0].cells(), strict=True)
        labels = [[] if as_flag(cell) is False else given for given, cell in stated]
    least_repeats = None
    if all(meaning is None or len(meaning) == 1 for meaning in meanings):
        least_repeats = 0 if plural or presence else _LEAST_REPEATS
    return rows._replace(labels=labels, concepts=concepts, least_repeats=least_repeats)


def _concept_columns(rest: list[Column]) -> list[Column]:
    """Notes and sizes are left out. Where no cell says no, an empty column is a concept too."""
    flags = [column for column in rest if _flag_share(column) >= 0.5]
    empty = [column for column in rest if not any(column.values)]
    return flags if _spells_out_no(flags) else flags + empty


def _spells_out_no(concepts: list[Column]) -> bool:
    return any(as_flag(value) is False for column in concepts for value in column.values)


def _wide(sheet: Sheet, concepts: list[Column], rows: LabelRows) -> LabelRows:
    titles = [tidy(column.name) for column in concepts]
    if twice := [title for title in titles if titles.count(title) > 1]:
        raise InputError(f"{sheet.path} has two columns named {twice[0]!r}. Rename one.")
    flags = np.empty((len(sheet.lines), len(concepts)), bool, order="F")
    blank = np.empty_like(flags)
    for index, column in enumerate(concepts):
        meanings = [as_flag(value) for value in column.values]
        for code, value in enumerate(column.values):
            if value and meanings[code] is None:
                row = int(np.argmax(column.codes == code))
                raise sheet.fault(row, f"{column.name} is {value!r}. Write 1 or 0.")
        flags[:, index] = np.array(meanings, bool)[column.codes]
        blank[:, index] = np.array([not value for value in column.values])[column.codes]
    labels: list[Labels] = from_flags(flags, titles)
    if _spells_out_no(concepts):  # then an empty cell is no answer
        unlabelled = blank.all(axis=1, keepdims=True)
        for row, index in np.argwhere(blank & ~unlabelled)[:1]:
            raise sheet.fault(row, f"{titles[index]} is empty. Write 1 or 0.")
        for row in np.flatnonzero(unlabelled).tolist():
            labels[row] = None
    return rows._replace(labels=labels, concepts=titles)
