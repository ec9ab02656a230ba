"""Drift stays quiet for chance, and finds what is new."""

import numpy as np
import pytest

import christoffel as cf
from christoffel.rarity import calibrate, drift
from christoffel.rows import Rows

GROUPS = [slice(0, 1), slice(1, 2), slice(2, 3)]
SHAPES = {
    "normal": lambda rng, rows: rng.normal(size=(rows, 3)),
    "heavy": lambda rng, rows: rng.standard_t(2, (rows, 3)),
    "counts": lambda rng, rows: rng.poisson(1, (rows, 3)).astype(float),
}


def compared(model, new):
    """As a large table is: by a sample drawn half by leverage."""
    leverage = 1 / model.christoffel(new)
    sample = Rows.of(new, np.ones(len(new)), 1).draw(leverage + leverage.mean(), 8000)[0]
    return drift(model, calibrate(model), sample, len(new), GROUPS), sample


@pytest.fixture(scope="module", params=SHAPES)
def large(request):
    rng = np.random.default_rng(0)
    return cf.fit(SHAPES[request.param](rng, 20_000)), SHAPES[request.param](rng, 40_000)


def test_quiet_for_the_same_distribution(large):
    found = compared(*large)[0]
    assert (found.outside, len(found.examples), found.moved.any(), found.blame.any()) == (0, 0, False, False)
    assert found.shift.max() < 0.06


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("old", "new"), [(1, 1), (30, 20_000), (300, 20_000), (300, 10)])
def test_quiet_for_small_tables(shape, old, new):
    rng = np.random.default_rng(old)
    first = SHAPES[shape](rng, old)
    assert compared(cf.fit(first), SHAPES[shape](rng, new) if old > 1 else first)[0].outside == 0


def test_finds_a_cluster_of_one_row_in_a_thousand(large):
    model, new = large[0], large[1].copy()
    new[:40] = [0, 12, -12] + 0.2 * np.random.default_rng(1).normal(size=(40, 3))
    found, sample = compared(model, new)
    assert found.outside == pytest.approx(0.001, rel=0.4)
    assert found.rows_outside == pytest.approx(40, rel=0.4)
    assert (sample.positions[found.examples] < 40).mean() > 0.8
    assert found.blame[0] < 0.1
    assert found.blame.sum() == pytest.approx(1)


def test_finds_a_far_cluster_beside_a_small_old_table():
    rng = np.random.default_rng(2)
    model, new = cf.fit(rng.normal(size=(1000, 3))), rng.normal(size=(10_000, 3))
    new[:10, 2] += 15
    assert compared(model, new)[0].outside == pytest.approx(0.001, rel=0.3)


@pytest.mark.parametrize(("distance", "outside"), [(0.3, 0), (10, 1)])
def test_names_the_column_that_moved(distance, outside):
    old, new = np.random.default_rng(3).normal(size=(2, 2000, 3))
    new[:, 1] += distance
    found = compared(cf.fit(old), new)[0]
    assert found.moved.tolist() == [False, True, False]
    assert found.shift[1] == pytest.approx(distance, rel=0.2)
    assert found.outside == pytest.approx(outside, abs=0.01)


def test_no_new_rows_are_refused():
    model = cf.fit(np.eye(3))
    with pytest.raises(cf.InputError, match="no new rows"):
        drift(model, calibrate(model), model.sample[:0], 0, GROUPS)
