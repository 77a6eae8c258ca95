import numpy as np
import pytest
from scipy import ndimage

from cgc_spark.errors import RejectedImageError
from cgc_spark.recipe.features import DescriptorSettings
from cgc_spark.vision import dense
from cgc_spark.vision.extract import describe


def texture(seed, shape=(61, 74)):
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return (128 + 300 * smooth).clip(0, 255).astype(np.uint8)


def plain_descriptor(grey, centre, patch, root):
    """One patch straight from the definition, in float64."""
    cell, image = patch // 4, grey.astype(float)
    for axis in (0, 1):
        taps = dense.gaussian_taps(cell / 12)
        image = ndimage.correlate1d(image, taps, axis, mode="nearest")
    dy, dx = (slope[1:-1, 1:-1] for slope in np.gradient(np.pad(image, 1, mode="edge")))
    direction, size = np.arctan2(dy, dx) / (np.pi / 4), np.hypot(dx, dy)
    y, x = np.indices(grey.shape)
    values = np.zeros((4, 4, 8))
    for i, j, k in np.ndindex(values.shape):
        down, across = (i - 1.5) * cell, (j - 1.5) * cell
        shares = [
            1 - abs(y - centre[1] - down) / cell,
            1 - abs(x - centre[0] - across) / cell,
            1 - abs((direction - k + 4) % 8 - 4),
        ]
        window = np.exp(-(down**2 + across**2) / (2 * (patch / 2) ** 2))
        values[i, j, k] = window * (size * np.prod(np.maximum(shares, 0), axis=0)).sum()
    values = np.minimum(values.ravel() / np.linalg.norm(values), 0.2)
    values = np.sqrt(values / values.sum()) if root else values / np.linalg.norm(values)
    return np.minimum(512 * values, 255)


@pytest.mark.parametrize("root", [False, True])
@pytest.mark.parametrize(("step", "patch"), [(4, 16), (3, 16), (5, 12), (2, 8), (20, 20), (6, 32)])
def test_kernel_equals_the_definition(step, patch, root):
    grey = texture(step)
    found = dense.dense_sift(grey, step=step, patches=[patch], root=root)
    for row in (0, len(found) // 3, len(found) - 1):
        expected = plain_descriptor(grey, found.layout.xy[row], patch, root)
        # Rounding, and an arctangent that is approximate; a square root magnifies it near zero.
        assert np.abs(found.values[row] - expected).max() < (2.5 if root else 1)


def test_several_patch_sizes_follow_one_another():
    grey = texture(0)
    both = dense.dense_sift(grey, step=7, patches=[16, 64, 24], root=True)
    apart = [dense.dense_sift(grey, step=7, patches=[p], root=True) for p in (16, 24)]
    assert both.layout.grids == ((7, 9), (6, 8))
    np.testing.assert_array_equal(both.values, np.vstack([each.values for each in apart]))
    assert both.layout.xy[:2].tolist() == [[8.5, 8.5], [15.5, 8.5]]


@pytest.mark.parametrize("kind", ["dense", "sift"])
@pytest.mark.parametrize("grey", [np.full((80, 80), 77, np.uint8), texture(0, (3, 500))])
def test_flat_and_narrow_images_have_no_descriptors(kind, grey):
    found = describe(grey, DescriptorSettings(kind=kind, root=True))
    assert (found.values.shape, found.layout.xy.shape) == ((0, 128), (0, 2))


def test_keypoints_are_opencvs():
    import cv2

    grey = texture(1, (120, 120))
    keypoints, values = cv2.SIFT.create().detectAndCompute(grey, None)
    plain = describe(grey, DescriptorSettings(kind="sift"))
    assert len(plain) > 10
    assert plain.values.dtype == np.uint8
    np.testing.assert_array_equal(plain.values, values)
    np.testing.assert_array_equal(plain.layout.xy, [point.pt for point in keypoints])
    rooted = describe(grey, DescriptorSettings(kind="sift", root=True))
    expected = 512 * np.sqrt(values / values.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(rooted.values, expected, atol=0.51)


def test_too_many_descriptors_are_refused():
    with pytest.raises(RejectedImageError, match=r"descriptors.step"):
        describe(np.zeros((2000, 2000), np.uint8), DescriptorSettings(step=1))
