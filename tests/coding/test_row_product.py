import numpy as np
import pytest

from cgc_spark.coding.row_product import STRIP, multiply_row, pack_matrix


@pytest.mark.parametrize("shape", [(2, 1), (128, 31), (130, 64), (130, 82)])
def test_a_row_times_a_matrix_equals_numpy(shape):
    random = np.random.default_rng(shape)
    row, matrix = random.integers(-255, 256, shape[0]), random.integers(-(2**14), 2**14, shape)
    packed = pack_matrix(matrix)
    products = np.ones(len(packed) * STRIP, np.int32)
    multiply_row(row.astype(np.int16), packed, products)
    np.testing.assert_array_equal(products[: shape[1]], row @ matrix)
    assert not products[shape[1] :].any()
