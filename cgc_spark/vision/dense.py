"""Dense SIFT with a flat window.

A patch of width 4b is 4 x 4 cells of width b, each a histogram of 8 gradient directions. A pixel
shares its gradient magnitude linearly between the two nearest directions, and between cells by the
triangle 1 - |distance to the cell's centre| / b along each axis. So a cell depends only on where it
is, and not on the patch that uses it: each is pooled once, down the columns and then along the
rows, and a descriptor gathers 16. Lowe's Gaussian window is taken at the centre of each cell.

No float sum is left for the compiler to reorder, so every processor gives the same bytes.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from cgc_spark.jit import kernel
from cgc_spark.lanes import add8, clip8, load8, multiply8, scale8, store8, sum8, zero8
from cgc_spark.vision.descriptors import WIDTH, Descriptors, Layout

f32 = np.float32

# A patch whose root-mean-square cell holds less gradient than this, in grey levels a pixel, is
# flat. Normalising it would only magnify noise, so its descriptor is zero.
FLAT = 0.05
_CELL_WINDOW = np.exp(-((np.arange(4) - 1.5) ** 2) / 8)
WINDOW = np.outer(_CELL_WINDOW, _CELL_WINDOW).astype(f32)


def dense_sift(
    grey: np.ndarray, *, step: int, patches: Sequence[int], root: bool, sharpness: float = 12
) -> Descriptors:
    """Describe every patch of each width that fits, `step` pixels apart, centred on the image.

    The image is first blurred by a Gaussian of a cell's width over `sharpness`.
    A width that is listed again describes the image's mirror, at the mirror's coordinates.
    """
    height, width = grey.shape
    fitting = patch_views(patches, min(height, width))
    grids = tuple(((height - p) // step + 1, (width - p) // step + 1) for p, _ in fitting)
    count = sum(rows * columns for rows, columns in grids)
    values, xy = np.empty((count, WIDTH), np.uint8), np.empty((count, 2), f32)
    start = 0
    for (patch, mirrored), (rows, columns) in zip(fitting, grids, strict=True):
        view = grey[:, ::-1].copy() if mirrored else grey
        cell = patch // 4
        tops, cell_tops, row_cells = _axis(height, patch, step)
        lefts, cell_lefts, column_cells = _axis(width, patch, step)
        blurred = _blur(view, gaussian_taps(cell / sharpness))
        cells = _pool_cells(blurred, cell_tops, cell_lefts, triangle_taps(cell))
        block = slice(start, start + rows * columns)
        _gather(cells, row_cells, column_cells, root, values[block])
        centres = xy[block].reshape(rows, columns, 2)
        centres[..., 0] = lefts + (patch - 1) / 2
        centres[..., 1] = tops[:, None] + (patch - 1) / 2
        start = block.stop
    return Descriptors(Layout(xy, height, width, grids), values)


def patch_views(patches: Sequence[int], short_side: int) -> list[tuple[int, bool]]:
    """The widths that fit, each with whether it is a repeat, which describes the mirror."""
    return [(p, p in patches[:place]) for place, p in enumerate(patches) if p <= short_side]


@lru_cache
def gaussian_taps(sigma: float) -> np.ndarray:
    radius = int(np.ceil(2.5 * sigma))
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    # Whole 256ths keep the blur exact in float32, so a flat area has no gradient at all.
    taps = np.rint(256 * taps / taps.sum())
    taps[radius] += 256 - taps.sum()
    return (taps / 256).astype(f32)


@lru_cache
def triangle_taps(cell: int) -> np.ndarray:
    """Weights of the 2b pixels from b // 2 before a cell's first. They sum to 1."""
    distance = np.arange(2 * cell) - cell // 2 - (cell - 1) / 2
    return (np.maximum(1 - np.abs(distance) / cell, 0) / cell).astype(f32)


@lru_cache(maxsize=1024)
def _axis(length: int, patch: int, step: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: where patches start, where distinct cells start, and each patch's cells."""
    starts = np.arange((length - patch) % step // 2, length - patch + 1, step)
    cell_starts, cells = np.unique(starts[:, None] + patch // 4 * np.arange(4), return_inverse=True)
    return starts, cell_starts, cells.reshape(-1, 4)


@kernel
def _blur(grey: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """The blurred image with its edge repeated one pixel outwards."""
    height, width = grey.shape
    radius = len(taps) // 2
    blurred = np.zeros((height + 2, width + 2), f32)
    line = np.empty(width + 2 * radius, f32)
    middle = line[radius : radius + width]
    for y in range(height):
        middle[:] = 0
        for t in range(len(taps)):
            source, weight = grey[min(max(y + t - radius, 0), height - 1)], taps[t]
            for x in range(width):
                middle[x] += weight * f32(source[x])
        line[:radius] = middle[0]
        line[radius + width :] = middle[width - 1]
        row = blurred[y + 1, 1:]
        for t in range(len(taps)):
            shifted, weight = line[t:], taps[t]
            for x in range(width):
                row[x] += weight * shifted[x]
        blurred[y + 1, 0] = row[0]
        row[width] = row[width - 1]
    for x in range(width + 2):
        blurred[0, x] = blurred[1, x]
        blurred[height + 1, x] = blurred[height, x]
    return blurred


@kernel
def _gradient_row(blurred: np.ndarray, y: int, direction: np.ndarray, size: np.ndarray) -> None:
    """Direction in eighths of a turn, from 0 to 8, and magnitude."""
    above, below = blurred[y, 1:], blurred[y + 2, 1:]
    left, right = blurred[y + 1], blurred[y + 1, 2:]
    for x in range(len(size)):
        dx, dy = right[x] - left[x], below[x] - above[x]
        across, down = abs(dx), abs(dy)
        ratio = min(across, down) / (max(across, down) + f32(1e-20))
        # The arctangent on [0, 1], to 0.002 of an eighth.
        turn = ratio + ratio * (f32(1) - ratio) * (f32(0.3116) + f32(0.0844) * ratio)
        turn = f32(2) - turn if down > across else turn
        turn = f32(4) - turn if dx < 0 else turn
        direction[x] = f32(8) - turn if dy < 0 else turn
        size[x] = f32(0.5) * np.sqrt(dx * dx + dy * dy)


@kernel
def _pool_cells(
    blurred: np.ndarray, cell_tops: np.ndarray, cell_lefts: np.ndarray, taps: np.ndarray
) -> np.ndarray:
    """(cell rows, cell columns x 8) histograms. Only the last 2b rows of directions are held."""
    height, width = blurred.shape[0] - 2, blurred.shape[1] - 2
    span, lead = len(taps), len(taps) // 4
    cells = np.empty((len(cell_tops), len(cell_lefts) * 8), f32)
    # An odd multiple of 128 bytes, or rows of a width like 256 would compete for one cache set.
    stride = (-(-width // 4) | 1) * 32
    recent = np.empty(span * stride, f32)
    padded = np.zeros(stride + span * 8, f32)
    starts = np.empty(span, np.int64)
    direction, size = np.empty(width, f32), np.empty(width, f32)
    ready = 0
    for row in range(len(cell_tops)):
        top = cell_tops[row] - lead
        for y in range(max(ready, top), min(top + span, height)):
            _gradient_row(blurred, y, direction, size)
            planes = recent[y % span * stride :][:stride]
            planes[:] = 0
            for x in range(width):
                lower = np.int32(direction[x])
                upper_share = (direction[x] - f32(lower)) * size[x]
                planes[np.uint64(8 * x + (lower & 7))] = size[x] - upper_share
                planes[np.uint64(8 * x + ((lower + 1) & 7))] = upper_share
        ready = top + span
        first, last = max(-top, 0), min(span, height - top)
        for t in range(first, last):
            starts[t] = (top + t) % span * stride
        _pool_column(recent, starts[first:last], taps[first:last], padded[lead * 8 :][:stride])
        _pool_row(padded, cell_lefts, taps, cells[row])
    return cells


@kernel
def _pool_column(rows: np.ndarray, starts: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Four pixels at a time, so that their sums stay in registers and overlap."""
    for x in range(0, len(out), 32):
        a = b = c = d = zero8()
        for t in range(len(taps)):
            at, weight = starts[t] + x, taps[t]
            a = add8(a, scale8(load8(rows, at), weight))
            b = add8(b, scale8(load8(rows, at + 8), weight))
            c = add8(c, scale8(load8(rows, at + 16), weight))
            d = add8(d, scale8(load8(rows, at + 24), weight))
        for pixel, histogram in enumerate((a, b, c, d)):
            store8(out, x + 8 * pixel, histogram)


@kernel
def _pool_row(padded: np.ndarray, lefts: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Four cells at a time, likewise. Past the row's end, the last cell is repeated."""
    last = len(lefts) - 1
    for p in range(0, len(lefts), 4):
        q, r, s = min(p + 1, last), min(p + 2, last), min(p + 3, last)
        a = b = c = d = zero8()
        for t in range(len(taps)):
            a = add8(a, scale8(load8(padded, 8 * (lefts[p] + t)), taps[t]))
            b = add8(b, scale8(load8(padded, 8 * (lefts[q] + t)), taps[t]))
            c = add8(c, scale8(load8(padded, 8 * (lefts[r] + t)), taps[t]))
            d = add8(d, scale8(load8(padded, 8 * (lefts[s] + t)), taps[t]))
        for column, histogram in ((p, a), (q, b), (r, c), (s, d)):
            store8(out, 8 * column, histogram)


@kernel
def _gather(
    cells: np.ndarray, row_cells: np.ndarray, column_cells: np.ndarray, root: bool, out: np.ndarray
) -> None:
    """Window, normalise, clip at 0.2, normalise again (L2, or L1 and a square root), quantise."""
    patch = np.empty(WIDTH, f32)
    for row in range(len(row_cells)):
        for column in range(len(column_cells)):
            squares = zero8()
            for i in range(4):
                source = cells[row_cells[row, i]]
                for j in range(4):
                    cell = scale8(load8(source, 8 * column_cells[column, j]), WINDOW[i, j])
                    store8(patch, 32 * i + 8 * j, cell)
                    squares = add8(squares, multiply8(cell, cell))
            norm = np.sqrt(sum8(squares))
            descriptor = out[row * len(column_cells) + column]
            if norm < f32(4 * FLAT):
                descriptor[:] = 0
                continue
            ceiling, total = f32(0.2) * norm, zero8()
            for i in range(0, WIDTH, 8):
                cell = clip8(load8(patch, i), ceiling)
                cell = cell if root else multiply8(cell, cell)
                store8(patch, i, cell)
                total = add8(total, cell)
            scale = f32(512 * 512) / sum8(total)
            for i in range(WIDTH):
                descriptor[i] = np.int32(min(np.sqrt(patch[i] * scale) + f32(0.5), f32(255)))
