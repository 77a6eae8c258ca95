"""The single-machine script that cgc-spark competes with: a process pool on every core.

Dense RootSIFT (step 4, 16 px) by VLFeat or OpenCV with a three-level pyramid, or keypoint SIFT with
one histogram; 1,024 words by scikit-learn; blocked BLAS assignment; one .npy file of features.

    python -m benchmarks.peer_job vlfeat|opencv|keypoints FOLDER OUTPUT.npy LONG_SIDE
"""

import os
import sys
from functools import lru_cache, partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from benchmarks.vlfeat import dsift

WORDS, SAMPLE, PASSES, SAMPLED_IMAGES = 1024, 60 * 1024, 8, 300


def nearest_words(values, centres, half_norms):
    blocks = (values[start : start + 512] for start in range(0, len(values), 512))
    words = []
    for block in blocks:
        products = block @ centres.T
        products -= half_norms
        words.append(products.argmax(axis=1))
    return np.concatenate(words)


@lru_cache(32)
def grid(height, width):
    xy = [(x, y) for y in range(8, height - 7, 4) for x in range(8, width - 7, 4)]
    return np.array(xy), [cv2.KeyPoint(x, y, 16 / 6) for x, y in xy]


def describe(kind, long_side, path):
    """Positions from 0 to 1, and descriptors."""
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    if (scale := long_side / max(grey.shape)) < 1:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if kind == "keypoints":
        points, values = cv2.SIFT.create().detectAndCompute(grey, None)
        return None, values if points else np.zeros((1, 128), np.float32)
    if kind == "vlfeat":
        xy, values = dsift(grey, 4, 16)
    else:
        xy, points = grid(*grey.shape)
        values = cv2.SIFT.create().compute(grey, points)[1]
    values /= values.sum(axis=1, keepdims=True) + 1e-9
    return xy / grey.shape[::-1], np.sqrt(values, out=values)


def sample(extract, count, path):
    values = extract(path)[1]
    return values[np.random.default_rng(0).permutation(len(values))[:count]]


def encode(extract, centres, output, work):
    features, half_norms = np.load(output, mmap_mode="r+"), (centres**2).sum(axis=1) / 2
    for row, path in work:
        xy, values = extract(path)
        words = nearest_words(values, centres, half_norms)
        if xy is None:
            counts = np.bincount(words, minlength=WORDS)
        else:
            x, y = (4 * xy).astype(int).T
            fine = np.bincount((4 * y + x) * WORDS + words, minlength=16 * WORDS)
            middle = fine.reshape(2, 2, 2, 2, WORDS).sum(axis=(1, 3))
            counts = np.sqrt(np.hstack([middle.sum(axis=(0, 1)), middle.ravel(), fine]))
        features[row] = counts / np.linalg.norm(counts)


def main(kind, folder, output, long_side):
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    cv2.setNumThreads(0)
    paths, extract = sorted(Path(folder).rglob("*.jpg")), partial(describe, kind, int(long_side))
    shape = len(paths), WORDS * (1 if kind == "keypoints" else 21)
    np.lib.format.open_memmap(output, "w+", np.float32, shape)
    with get_context("fork").Pool() as pool:
        some = paths[:: max(len(paths) // SAMPLED_IMAGES, 1)]
        rows = np.vstack(pool.map(partial(sample, extract, SAMPLE // len(some)), some))
        with threadpool_limits(os.cpu_count()):
            centres = (
                KMeans(WORDS, init="random", n_init=1, max_iter=PASSES).fit(rows).cluster_centers_
            )
        work = list(enumerate(paths))
        size = min(100, -(-len(work) // (4 * os.cpu_count())))
        chunks = [work[start : start + size] for start in range(0, len(work), size)]
        pool.map(partial(encode, extract, centres, output), chunks, chunksize=1)


if __name__ == "__main__":
    main(*sys.argv[1:])
