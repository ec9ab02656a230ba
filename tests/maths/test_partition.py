"""Nearest centres against plain distances."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from christoffel.partition import Nearest, cluster, members


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(("count", "width"), [(1, 2), (2, 1), (37, 3), (300, 20)])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e7), (1e-100, 0), (1e100, 0)])
def test_nearest_centres(single, count, width, scale, offset):
    rng = np.random.default_rng(count)
    centres, points = (scale * rng.normal(size=(rows, width)) + offset for rows in (count, 5000))
    points[:count] = centres
    labels, squares = Nearest(centres)(points, single)
    truth = cdist(points / scale, centres / scale, "sqeuclidean")
    close = {"rtol": 1e-3, "atol": 1e-4} if single else {"rtol": 1e-9, "atol": 1e-12}
    np.testing.assert_allclose(truth[np.arange(5000), labels], truth.min(axis=1), **close)
    np.testing.assert_allclose(squares / scale**2, truth.min(axis=1), **close)


@pytest.mark.parametrize("single", [False, True])
def test_a_sentinel_centre_does_not_blur_the_others(single):
    centres = np.array([[0, 0], [1, 0], [2, 0], [1e12, 0], [-1e30, 0]], float)
    points = np.array([[0.4, 0], [0.6, 0], [1.6, 5], [1e12, 1], [-1e30, 0]])
    assert Nearest(centres)(points, single)[0].tolist() == [0, 1, 2, 3, 4]


def test_members_and_clusters():
    rng = np.random.default_rng(0)
    labels = rng.choice([0, 3, 700], 100)
    found = {label: index.tolist() for label, index in members(labels)}
    assert found == {label: np.flatnonzero(labels == label).tolist() for label in (0, 3, 700)}
    centres = cluster(labels[:, None].astype(float), np.ones(100), 40, rng)
    np.testing.assert_allclose(np.sort(centres[:, 0]), [0, 3, 700], atol=1e-6)
