"""Scales that survive what real columns hold."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from christoffel_pipeline.tables import Group, Layout, Scaling

pytestmark = pytest.mark.filterwarnings("error")


def fitted(points, kind="number", weights=None, method="robust"):
    points = points.reshape(len(points), -1)
    width = points.shape[1]
    numbers = tuple(Group(f"x{i}", kind, i, i + 1) for i in range(width))
    layout = Layout(numbers if kind == "number" else (Group("x", kind, 0, width),))
    return Scaling.fit(layout, points, np.ones(len(points)) if weights is None else weights, method)


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


@pytest.mark.parametrize("rows", [40, 2000, 100_000])
@pytest.mark.parametrize("share", [0, 0.01, 0.05])
@pytest.mark.parametrize("sentinel", [1e12, -999, np.finfo(float).min])
def test_a_sentinel_hides_no_outlier(rows, share, sentinel):
    values = normal(rows, 1)
    values[: 1 + int(share * rows)] = sentinel
    values[-1] = 12
    scaled = fitted(values).apply(values)
    assert 10 < scaled[-1, 0] < 18
    assert np.isfinite(scaled**2).all()


@pytest.mark.parametrize("count", [3, 110, 2000])
def test_almost_always_zero(count):
    values = np.zeros(100_000)
    values[:count] = 1e6 * (2 + np.abs(normal(count)))
    deviation = values.std()
    assert fitted(values).scale[0] == pytest.approx(deviation, rel=0.3)
    values[-count:] = 1e18
    assert fitted(values).scale[0] == pytest.approx(deviation, rel=0.3)


def test_rounding_errors_set_no_scale():
    values = np.repeat([0, 1e-17, 1], [900, 50, 50])
    assert fitted(values).scale[0] == pytest.approx(values.std())


def test_a_distant_cluster_is_no_sentinel():
    values = normal(5000) + 100 * (np.arange(5000) < 500)
    assert fitted(values).scale[0] == pytest.approx(values.std(), rel=0.01)


@pytest.mark.parametrize("method", ["robust", "standard"])
def test_constants_offsets_and_gaps(method):
    noise = normal(1000)
    rounded = np.where(noise > 0, 0.3, 0.1 + 0.2)
    gappy = np.where(np.arange(1000) % 2, noise, np.nan)
    points = np.column_stack([0 * noise + 0.1, rounded, 1e14 + noise, 1e-30 * noise, gappy, noise * np.nan])
    scaled = fitted(points, method=method).apply(points)
    assert_allclose(scaled[:, :2], 0, atol=1e-12)
    assert_allclose(np.nanstd(scaled[:, 2:5], axis=0), 1, rtol=0.03)
    assert_array_equal(fitted(np.ones((1, 2)), method=method).scale, 1)


@pytest.mark.parametrize("kind", ["number", "vector"])
@pytest.mark.parametrize("method", ["robust", "standard"])
def test_a_weight_is_a_repeated_row(kind, method):
    points, counts = normal(200, 3) ** 3, np.arange(200) % 4
    weighted = fitted(points, kind, counts / 7, method)
    repeated = fitted(np.repeat(points, counts, axis=0), kind, method=method)
    for name, values in vars(weighted).items():
        assert_allclose(values, getattr(repeated, name), rtol=1e-9)


def test_a_vector_is_one_block():
    points = normal(3000, 4) * [3, 4, 1e-9, 0]
    points[:60] = 1e12
    assert_allclose(fitted(points, "vector").scale, 5, rtol=0.03)


def test_categories_have_unit_variance_together():
    points = np.eye(3)[np.repeat([0, 1, 2], [70, 20, 10])]
    assert fitted(points, "category").apply(points).var(axis=0).sum() == pytest.approx(1)


def test_none_changes_nothing_but_still_fills():
    points = np.array([[1.0], [np.nan], [5], [1e3]])
    scaling = fitted(points, method="none")
    assert_array_equal(scaling.apply(points.copy()), points)
    assert scaling.fill[0] == 5
