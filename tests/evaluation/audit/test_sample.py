import numpy as np
import pytest

from knnlab.evaluation.audit.sample import smallest


@pytest.mark.parametrize(("rows", "count"), [(2, 1), (26, 25), (103, 5), (1001, 25)])
def test_smallest_equals_a_full_sort(rows, count):
    distances = np.random.default_rng(0).random((30, rows))
    expected = np.sort(distances.argsort(axis=1)[:, :count])
    assert np.array_equal(np.sort(smallest(distances, count)), expected)
