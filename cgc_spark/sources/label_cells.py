"""What the text in a cell of a label file means."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("test", "testing", "val", "valid", "validation", "dev", "eval"), "test"),
}
_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x"), True),
    **dict.fromkeys(("false", "f", "no", "n"), False),
}
_NUMERIC_FLAG = re.compile(r"([-+\u2212]?)([01])(?:[.,]0*)?(?:e[-+]?0+)?")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_SEPARATORS = re.compile(r"[,;|\n]")


def tidy(name: str) -> str:
    """One spelling for names that look the same: composed accents and single, plain spaces."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def tidy_labels(labels: Iterable[str]) -> list[str]:
    return sorted(set(map(tidy, labels)) - {""})


def as_flag(cell: str) -> bool | None:
    """Whether a cell says yes or no; None if it says something else."""
    lower = cell.lower()
    if number := _NUMERIC_FLAG.fullmatch(lower):
        return number[2] == "1" and number[1] in ("", "+")
    return _FLAGS.get(lower)


def split_cells(cells: list[str], *, plural: bool) -> list[list[str] | None]:
    """The labels in each distinct cell of a column; None for a cell that leaves its image out.

    Whether 'sea lion' or 'tench, Tinca tinca' is one label is settled by the column as a whole.
    """
    bare = [cell for cell in cells if cell and not _is_bracketed(cell)]
    separator = _separator(bare, plural)
    labels = [
        tidy_labels(_bracketed(cell))
        if _is_bracketed(cell)
        else tidy_labels(separator.split(cell) if separator else [cell])
        for cell in cells
    ]
    is_list = any(len(found) > 1 for found in labels) and not any(map(_is_bracketed, cells))
    return [found if cell or is_list else None for cell, found in zip(cells, labels, strict=True)]


def _separator(cells: list[str], plural: bool) -> re.Pattern[str] | None:
    if any(map(_SEPARATORS.search, cells)):
        pieces = Counter(piece for cell in cells for piece in tidy_labels(_SEPARATORS.split(cell)))
        is_prose = not any(re.search(r"[;|\n]|,\S", cell) for cell in cells)
        recurring = sum(count > 1 for count in pieces.values())
        return None if is_prose and not plural and 20 * recurring < len(pieces) else _SEPARATORS
    words = {word for cell in cells for word in cell.split()}
    combine = len(words) < len(cells) or words <= set(cells) or all(map(str.isdigit, words))
    return re.compile(r"\s+") if plural and combine else None


def _is_bracketed(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "{}") or (cell[:2] in ("('", "()") and cell[-1] == ")")


def _bracketed(cell: str) -> list[str]:
    """A list as JSON, Python, NumPy or a database prints it."""
    inner = cell[1:-1].strip()
    if not inner.startswith(("'", '"')):
        is_numbers = re.fullmatch(r"[\d\s]*", inner)
        return inner.split() if is_numbers else [item.strip(' "') for item in inner.split(",")]
    items = _QUOTED.findall(inner)
    try:
        return [_join_surrogates(ast.literal_eval(item.replace("\\/", "/"))) for item in items]
    except (SyntaxError, ValueError):
        return [item[1:-1] for item in items]


def _join_surrogates(text: str) -> str:
    """JSON spells a character outside the basic plane as two escapes."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16")
