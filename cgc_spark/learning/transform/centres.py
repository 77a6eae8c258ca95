"""How words of two codebooks overlap, judged from their centres alone."""

import numpy as np

from cgc_spark.coding.space import FeatureSpace
from cgc_spark.vision.descriptors import WIDTH

# The sharp kernel's width, as a share of the usual squared distance to the nearest target word.
_SHARPNESS = 0.25
# Imported centres whose usual length differs by more than this factor are on another scale.
_SAME_SCALE = 1.25
_APART = 1.05


def why_incomparable(source: FeatureSpace, target: FeatureSpace) -> str | None:
    """The reason that distances between the two codebooks mean nothing, if there is one."""
    for name, space in (("source", source), ("target", target)):
        if space.centres is None:
            return f"the {name} has no codebook of plain descriptors"
        if space.descriptors and space.centres.shape[1] != WIDTH:
            return f"the {name}'s words lie in a projection of its own"
    assert source.centres is not None and target.centres is not None
    if source.centres.shape[1] != target.centres.shape[1]:
        return f"their words have {source.centres.shape[1]} and {target.centres.shape[1]} values"
    ours, theirs = source.descriptors, target.descriptors
    if ours and theirs:
        patches_differ = ours.kind == "dense" and set(ours.patches) != set(theirs.patches)
        if ours.kind != theirs.kind or ours.root != theirs.root or patches_differ:
            return "they describe images differently (descriptors.kind, root or patches)"
    return None


def lie_apart(source: FeatureSpace, target: FeatureSpace) -> bool:
    """Whether imported words look like those of another descriptor than the known side's.

    Two codebooks of one descriptor interleave: a word's nearest in the other lies at about 0.75 of
    the distance to the nearest in its own. SIFT with its bins in another order gives 1.1.
    """
    if (source.descriptors is None) == (target.descriptors is None):
        return False
    ours, theirs = _on_one_scale(source, target)
    across = _squared_distances(ours, theirs)
    gap = min(np.median(across.min(axis=axis)) for axis in (0, 1))
    spacing = max(
        np.median(np.sort(_squared_distances(own[:512], own))[:, :2].max(axis=1))
        for own in (ours, theirs)
    )
    return bool(gap > _APART**2 * spacing)


def paper_reassignment(source: FeatureSpace, target: FeatureSpace) -> np.ndarray:
    """The paper's equation 4: rows of exp(-d / mean d), each summing to 1."""
    distances = np.sqrt(_squared_distances(*_on_one_scale(source, target)))
    return _shares(distances, float(distances.mean(dtype=np.float64)))


def sharp_reassignment(source: FeatureSpace, target: FeatureSpace) -> np.ndarray:
    """Rows of exp(-d² / width) that sum to 1. A reordered codebook gives its permutation."""
    squares = _squared_distances(*_on_one_scale(source, target))
    return _shares(squares, _SHARPNESS * float(np.median(squares.min(axis=1))))


def root_weights(overlap: np.ndarray) -> np.ndarray:
    """From how often two words share a descriptor to a map between square roots.

    N_ij / √(N_i· N_·j) takes the roots of the source's mean histogram to those of the target's.
    """
    rows, columns = (np.sqrt(overlap.sum(axis=axis, keepdims=True) + 1e-6) for axis in (1, 0))
    return overlap / rows / columns


def _shares(distances: np.ndarray, width: float) -> np.ndarray:
    distances -= distances.min(axis=1, keepdims=True)
    distances /= -max(width, 1e-12)
    shares = np.exp(distances, out=distances)
    shares[shares < 1e-12] = 0  # Denormal numbers would slow every later product.
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _on_one_scale(source: FeatureSpace, target: FeatureSpace) -> tuple[np.ndarray, np.ndarray]:
    ours, theirs = (np.array(space.centres, np.float64) for space in (source, target))
    if source.descriptors is None or target.descriptors is None:
        scales = [np.median(np.linalg.norm(centres, axis=1)) for centres in (ours, theirs)]
        if max(scales) > _SAME_SCALE * min(scales) > 0:
            ours *= scales[1] / scales[0]
    return ours, theirs


def _squared_distances(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    squares, norms = np.empty((len(ours), len(theirs)), np.float32), np.vecdot(theirs, theirs)
    for start in range(0, len(ours), 512):
        block = ours[start : start + 512]
        exact = np.vecdot(block, block)[:, None] + norms - 2 * block @ theirs.T
        squares[start : start + 512] = np.maximum(exact, 0)
    return squares
