"""Feature rows as pyramid cells, which all share one map between words."""

import numpy as np

from cgc_spark.coding.pooling import cell_count, normalise, unit_rows
from cgc_spark.errors import InputError
from cgc_spark.recipe.features import EncodingSettings


def split_cells(rows: np.ndarray, encoding: EncodingSettings) -> np.ndarray:
    """(n, dimension) to (n, cells, words)."""
    cells = cell_count(encoding)
    return rows.reshape(len(rows), cells, rows.shape[1] // cells)


def root_power(wanted: EncodingSettings) -> float:
    """A square root, unless the target is flatter already and so needs no powers taken."""
    return min(wanted.power, 0.5)


def root_cells(rows: np.ndarray, own: EncodingSettings, wanted: EncodingSettings) -> np.ndarray:
    """Roots of the amounts in `wanted`'s cells, as (n, cells, words) on the rows' scale."""
    cells = split_cells(rows, own)
    if own.pyramid == wanted.pyramid:
        return signed_power(cells, root_power(wanted) / own.power)
    amounts, merged = signed_power(cells, 1 / own.power), []
    words = cells.shape[2]
    merge = np.max if own.pooling == "max" else np.sum
    for (down, across), level in zip(wanted.pyramid, tiling_levels(own, wanted), strict=True):
        first, (height, width) = _first_cell(own, level), own.pyramid[level]
        shape = len(rows), down, height // down, across, width // across, words
        tiles = amounts[:, first : first + height * width].reshape(shape)
        merged.append(merge(tiles, axis=(2, 4)).reshape(len(rows), down * across, words))
    return signed_power(np.concatenate(merged, axis=1), root_power(wanted))


def tiling_levels(own: EncodingSettings, wanted: EncodingSettings) -> list[int]:
    """For each level of `wanted`, the coarsest of `own` whose cells make up its cells."""
    if own.pyramid == wanted.pyramid:
        return list(range(len(own.pyramid)))
    levels = []
    for down, across in wanted.pyramid:
        fitting = [
            (height * width, level)
            for level, (height, width) in enumerate(own.pyramid)
            if height % down == 0 and width % across == 0
        ]
        if not fitting:
            raise InputError(
                f"The target has a {down} x {across} pyramid level, and the source features do not "
                "record where words lie that precisely. Use a target whose cells are made of "
                "whole source cells, or extract the features again."
            )
        levels.append(min(fitting)[1])
    return levels


def level_gains(own: EncodingSettings, wanted: EncodingSettings) -> np.ndarray:
    """For each of `wanted`'s cells, the factor on roots that swaps in its level's weight."""
    firsts = [_first_cell(own, level) for level in tiling_levels(own, wanted)]
    sizes = [down * across for down, across in wanted.pyramid]
    return (_cell_weights(wanted) / np.repeat(_cell_weights(own)[firsts], sizes)) ** root_power(
        wanted
    )


def lengths(cells: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(cells, cells))


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where bottom is 0."""
    return top / np.where(bottom > 0, bottom, np.inf)


def signed_power(values: np.ndarray, exponent: float) -> np.ndarray:
    return values if exponent == 1 else np.copysign(np.abs(values) ** exponent, values)


def clip(values: np.ndarray, encoding: EncodingSettings) -> np.ndarray:
    """Zero negative amounts in place. Only sums of LLC codes can have them."""
    signed = encoding.assign == "llc" and encoding.pooling == "sum"
    return values if signed else np.maximum(values, 0, out=values)


def join_cells(cells: np.ndarray, encoding: EncodingSettings) -> np.ndarray:
    return unit_rows(cells.reshape(len(cells), -1), encoding.norm)


def _first_cell(encoding: EncodingSettings, level: int) -> int:
    return sum(down * across for down, across in encoding.pyramid[:level])


def _cell_weights(encoding: EncodingSettings) -> np.ndarray:
    return normalise(np.ones((cell_count(encoding), 1)), encoding) ** (1 / encoding.power)
