"""An image's own graph, summarised: which community of words lies beside or below which.

For each reach r there are two tables of communities x communities. Entry [a, b] counts descriptors
of community a with one of community b lying r pixels to the right, or, in the second table, below.
On a grid, r is rounded to whole steps and pairs share a patch width. Among keypoints, a pair counts
when it is within r / 2 of that offset.
"""

import numpy as np

from cgc_spark.jit import kernel
from cgc_spark.recipe.features import EncodingSettings
from cgc_spark.vision.descriptors import Layout


def count_pairs(layout: Layout, members: np.ndarray, settings: EncodingSettings) -> np.ndarray:
    """(reaches, 2, communities, communities) counts, from each descriptor's community."""
    size = settings.communities
    counts = np.zeros((len(settings.reaches), 2, size, size), np.int32)
    if not layout.grids:
        order = layout.xy[:, 0].argsort()
        _count_scattered(layout.xy[order], members[order], np.array(settings.reaches), counts)
    start = 0
    for rows, columns in layout.grids:
        if rows * columns > 1:
            spacing = float((layout.xy[start + 1] - layout.xy[start]).max())
            steps = np.array([max(round(reach / spacing), 1) for reach in settings.reaches])
            _count_grid(members[start : start + rows * columns].reshape(rows, -1), steps, counts)
        start += rows * columns
    return counts


@kernel
def _count_grid(grid: np.ndarray, steps: np.ndarray, counts: np.ndarray) -> None:
    for reach in range(len(steps)):
        step, across, down = steps[reach], counts[reach, 0], counts[reach, 1]
        for row in range(len(grid)):
            here, right = grid[row], grid[row, step:]
            for column in range(len(right)):
                across[here[column], right[column]] += 1
            if row + step < len(grid):
                below = grid[row + step]
                for column in range(len(here)):
                    down[here[column], below[column]] += 1


@kernel
def _count_scattered(
    xy: np.ndarray, members: np.ndarray, reaches: np.ndarray, counts: np.ndarray
) -> None:
    """`xy` is in order of x."""
    xs, longest = xy[:, 0].copy(), reaches.max()
    for p in range(len(xy)):
        for q in range(np.searchsorted(xs, xs[p] - longest), len(xy)):
            dx, dy = xy[q, 0] - xy[p, 0], xy[q, 1] - xy[p, 1]
            if dx > 1.5 * longest:
                break
            for index, reach in enumerate(reaches):
                if (dx - reach) ** 2 + dy**2 <= (reach / 2) ** 2:
                    counts[index, 0, members[p], members[q]] += 1
                elif dx**2 + (dy - reach) ** 2 <= (reach / 2) ** 2:
                    counts[index, 1, members[p], members[q]] += 1
