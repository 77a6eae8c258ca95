"""The nearest words of 8-bit descriptors, exactly.

|x - c|² = |x|² + |c|² - 2 x·c. With c shifted to signed bytes, c' = c - 128, the words rank by
|c|² - 2 x·c', and the rest depends on x alone. Each product sum is a whole number below 2²⁴, so
float32 BLAS and integer instructions agree to the bit: the processor picks only the speed. So it is
with `bounded_search`, for processors with no dot-product instruction. Ties go to the lower word.
"""

from typing import Any

import numpy as np

from cgc_spark.coding import distance_bounds, integer_gemm
from cgc_spark.coding.bounded_search import BoundedSearch
from cgc_spark.coding.integer_gemm import TILE_ROWS, WORD_MULTIPLE, multiply_rows
from cgc_spark.jit import kernel

i32 = np.int32
_FAR = i32(2**30)
# Products in a block of the float path, few enough to stay in the cache.
_BLOCK_PRODUCTS = 2**18


def _shift(centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """c' and |c|², with filler words that are never the nearest."""
    filler = 0, -len(centres) % WORD_MULTIPLE
    shifted = np.pad((centres.astype(np.int16) - 128).astype(np.int8), (filler, (0, 0)))
    norms = (centres.astype(i32) ** 2).sum(axis=1, dtype=i32)
    return shifted, np.pad(norms, filler, constant_values=_FAR)


class _IntegerSearch:
    width_multiple = 4

    def __init__(self, centres: np.ndarray) -> None:
        shifted, self._norms = _shift(centres)
        self._packed = integer_gemm.pack(shifted)

    def __call__(self, values: np.ndarray, words: np.ndarray, distances: np.ndarray) -> None:
        _search(values, values.view(i32), self._packed, self._norms, words, distances)


class _FloatSearch:
    width_multiple = 1

    def __init__(self, centres: np.ndarray) -> None:
        shifted, self._norms = _shift(centres)
        self._matrix = shifted.T.astype(np.float32)

    def __call__(self, values: np.ndarray, words: np.ndarray, distances: np.ndarray) -> None:
        rows = max(_BLOCK_PRODUCTS // len(self._norms), 256)
        for start in range(0, len(values), rows):
            block = slice(start, start + rows)
            products = values[block].astype(np.float32) @ self._matrix
            _select(values[block], products, self._norms, words[block], distances[block])


_SEARCHES: dict[str, tuple[Any, bool]] = {
    "vnni": (_IntegerSearch, integer_gemm.AVAILABLE),
    "avx2": (BoundedSearch, distance_bounds.AVAILABLE),
    "float32": (_FloatSearch, True),
}
# The ways that this processor can search, the fastest first.
PATHS = [path for path, (_, offered) in _SEARCHES.items() if offered]


class WordFinder:
    def __init__(self, centres: np.ndarray, path: str = PATHS[0]) -> None:
        """`centres` is (words, width <= 128) uint8."""
        self.centres = centres
        kind = _SEARCHES[path][0]
        self._search = kind(_plain(centres, kind.width_multiple))

    def __reduce__(self) -> tuple[Any, ...]:
        # The executor's processor may differ from the driver's.
        return WordFinder, (self.centres,)

    def nearest(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's word and squared distance, both (n,) int32."""
        words, distances = self.nearest_k(values, 1)
        return words[:, 0], distances[:, 0]

    def nearest_k(self, values: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's k nearest words and their squared distances, (n, k) int32, nearest first."""
        if values.dtype != np.uint8 or values.shape[1] != self.centres.shape[1]:
            raise ValueError(f"expected uint8 rows of width {self.centres.shape[1]}")
        if k > len(self.centres):
            raise ValueError(f"{k} neighbours need at least {k} words")
        words, distances = np.empty((len(values), k), i32), np.empty((len(values), k), i32)
        self._search(_plain(values, self._search.width_multiple), words, distances)
        return words, distances


def _plain(rows: np.ndarray, multiple: int) -> np.ndarray:
    """Padded, and of one array type, so that stored and fresh rows share a compiled kernel."""
    if padding := -rows.shape[1] % multiple:
        rows = np.pad(rows, ((0, 0), (0, padding)))
    rows = np.ascontiguousarray(rows).view()
    rows.flags.writeable = False
    return rows


@kernel
def _search(
    values: np.ndarray,
    quads: np.ndarray,
    packed: np.ndarray,
    norms: np.ndarray,
    words: np.ndarray,
    distances: np.ndarray,
) -> None:
    products = np.empty((TILE_ROWS, len(norms)), i32)
    tile = np.zeros((TILE_ROWS, quads.shape[1]), i32)
    for start in range(0, len(values), TILE_ROWS):
        stop = min(start + TILE_ROWS, len(values))
        for row in range(stop - start):
            for column in range(quads.shape[1]):
                tile[row, column] = quads[np.uint64(start + row), column]
        multiply_rows(tile, packed, products)
        _select(values[start:stop], products, norms, words[start:stop], distances[start:stop])


@kernel
def _select(
    values: np.ndarray,
    products: np.ndarray,
    norms: np.ndarray,
    words: np.ndarray,
    distances: np.ndarray,
) -> None:
    ranks = np.empty(len(norms), i32)
    for row in range(len(values)):
        own = i32(0)
        for column in range(values.shape[1]):
            value = i32(values[row, column])
            own = i32(own + value * (value - 256))
        best = _FAR
        for word in range(len(norms)):
            rank = i32(norms[word] - 2 * i32(products[row, word]))
            ranks[word] = rank
            best = min(best, rank)
        for place in range(words.shape[1]):
            if place:
                best = _FAR
                for word in range(len(norms)):
                    best = min(best, ranks[word])
            # A minimum over positions vectorises, and a loop that stops early does not.
            found = _FAR
            for word in range(len(norms)):
                found = min(found, i32(word) if ranks[word] == best else _FAR)
            words[row, place], distances[row, place] = found, best + own
            ranks[found] = _FAR
