"""Random keys, weighted samples, and reservoirs that merge."""

import math

import numpy as np
import pytest
from scipy.stats import kstest

from christoffel.rows import Reservoir, Rows, random_keys


def table(count: int, seed: int) -> tuple[Rows, np.ndarray]:
    """Rows with uneven weights, and an importance that is zero for some."""
    rng = np.random.default_rng(seed)
    rows = Rows.of(rng.normal(size=(count, 2)), rng.lognormal(size=count), seed)
    return rows, rng.lognormal(sigma=3, size=count) * (rng.random(count) < 0.9)


def test_keys_are_uniform_and_depend_only_on_seed_and_position() -> None:
    keys = random_keys(1, np.arange(50_000))
    assert kstest(keys, "uniform").pvalue > 0.01
    np.testing.assert_array_equal(keys[777:900], random_keys(1, np.arange(777, 900)))
    assert abs(np.corrcoef(keys[1:], keys[:-1])[0, 1]) < 0.02
    assert abs(np.corrcoef(keys, random_keys(2, np.arange(50_000)))[0, 1]) < 0.02


@pytest.mark.parametrize("seed", range(40))
def test_a_reservoir_ignores_how_the_table_was_split_and_merged(seed: int) -> None:
    rng = np.random.default_rng(seed)
    rows, importance = table(int(rng.integers(1, 400)), seed)
    size, cut = int(rng.integers(1, 200)), [math.inf, 0.1][seed % 2]
    labels = rng.integers(8, size=len(rows))
    # The ninth part is empty.
    parts = [Reservoir.of(rows[labels == part], importance[labels == part], size, cut) for part in range(9)]
    while len(parts) > 1:
        parts.append(parts.pop(rng.integers(len(parts))).merge(parts.pop(rng.integers(len(parts)))))
    merged, whole = parts[0].sample(), Reservoir.of(rows, importance, size, cut).sample()
    merged = merged[np.argsort(merged.positions)]
    for name, values in vars(whole).items():
        np.testing.assert_array_equal(getattr(merged, name), values, name)
    assert len(whole) <= size
    assert cut < math.inf or len(whole) == min(size, np.count_nonzero(importance))
    assert importance[whole.positions].all()
    assert (whole.weights >= whole.own).all()


def test_a_reservoir_with_room_keeps_every_weight() -> None:
    rows = table(50, 0)[0]
    np.testing.assert_array_equal(Reservoir.of(rows, rows.weights, 50).sample().weights, rows.weights)


def test_samples_of_samples_are_unbiased() -> None:
    points = np.linspace(0, 1, 300)[:, None]
    weights = 1 + 9 * points[:, 0] ** 4
    totals = []
    for seed in range(600):
        first = Reservoir.of(Rows.of(points, weights, seed), 0.2 + points[:, 0], 80).sample().thin(0.7)[0]
        second = first.draw(first.weights, 20)[0]
        totals.append(second.weights @ second.points[:, 0])
    assert abs(np.mean(totals) - weights @ points[:, 0]) < 3 * np.std(totals) / math.sqrt(len(totals))


def test_keys_stay_uniform_after_a_draw() -> None:
    rows, importance = table(30_000, 0)
    assert kstest(rows.draw(importance, 5000)[0].keys, "uniform").pvalue > 0.01
