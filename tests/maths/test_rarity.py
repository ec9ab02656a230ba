"""p-values and reasons."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score

import christoffel as cf
from christoffel.rarity import calibrate, reasons


def fitted(x, *arguments, **options):
    model = cf.fit(x, *arguments, **options)
    return model, calibrate(model)


def p_values(model, rarity, x, shares=None):
    return rarity.p_values(x, model.christoffel(x), shares)


def singles(width):
    return [slice(at, at + 1) for at in range(width)]


@pytest.fixture(scope="module")
def normal():
    x = np.random.default_rng(0).normal(size=(600, 4))
    return x, *fitted(x)


@pytest.mark.parametrize("freedom", [2, 100])
def test_one_row_in_a_hundred_is_below_a_hundredth(freedom):
    old, new = np.random.default_rng(1).standard_t(freedom, (2, 40_000, 2))
    model, rarity = fitted(old)
    assert len(model.sample) < len(old)
    for p in (p_values(model, rarity, old, 1 / len(old)), p_values(model, rarity, new)):
        assert 0.007 < (p <= 0.01).mean() < 0.013
        assert (p <= 0.5).mean() == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("width", [10, 150])
def test_new_rows_compare_with_those_of_a_small_fit(width):
    old, new = np.random.default_rng(2).normal(size=(2, 1000, width))
    assert (p_values(*fitted(old), new) <= 0.05).mean() == pytest.approx(0.05, abs=0.025)


def test_weights_set_the_distribution():
    rng = np.random.default_rng(3)
    old = rng.uniform(-5, 5, (1500, 1))
    model, rarity = fitted(old, weights=np.exp(-0.5 * old[:, 0] ** 2))
    assert (p_values(model, rarity, rng.normal(size=(3000, 1))) <= 0.05).mean() == pytest.approx(
        0.05, abs=0.02
    )


def test_a_repeated_row_is_no_rarer_than_its_copies_are_many():
    rng = np.random.default_rng(4)
    x = rng.choice([0.0, 1.0, 5.0], (6000, 1), p=[0.7, 0.25, 0.05])
    model, rarity = fitted(x)
    for error in (0.997, 1.003):
        p = rarity.p_values(x, error * model.christoffel(x), 1 / len(x))
        assert p.min() >= 0.999 * (x == 5).mean()


@pytest.mark.parametrize("kernel", [cf.Matern(), cf.Gaussian(), cf.Laplace(), cf.Linear(), cf.Polynomial(3)])
def test_p_value_keeps_falling_with_the_distance(kernel):
    x = np.random.default_rng(5).normal(size=(300, 3))
    model, rarity = fitted(x, kernel)
    far = np.logspace(1, 100, 300)[:, None] * [1, -0.5, 0]
    with np.errstate(all="ignore"):  # a polynomial kernel overflows
        values = model.christoffel(far)
    p = rarity.p_values(far, values)
    assert (np.diff(p) < 0).all()
    assert p[-1] > 0


def test_wild_fitted_rows_come_in_order_and_hide_nothing():
    x = np.random.default_rng(6).normal(size=(500, 3))
    x[:4, 0] = [1e100, 1e9, 1e3, 8]
    assert np.argsort(p_values(*fitted(x), x, 1 / 500))[:4].tolist() == [0, 1, 2, 3]


def test_a_row_scores_the_same_in_any_batch(normal):
    _, model, rarity = normal
    x = 2 * np.random.default_rng(7).normal(size=(20_000, 4))
    values = np.resize(model.christoffel(x[:500]), len(x))
    whole = rarity.p_values(np.asfortranarray(x), values)
    for at in (slice(0, 0), slice(0, 1), slice(3, 10), slice(16_001, None)):
        np.testing.assert_array_equal(rarity.p_values(x[at], values[at]), whole[at])


@pytest.mark.parametrize(
    "x",
    [np.ones((1, 3)), np.eye(3)[:2], np.zeros((50, 3)), np.eye(3)[np.arange(60) % 3], np.eye(3, 100)],
    ids=["one row", "two rows", "constant", "one-hot", "wide"],
)
def test_degenerate_tables(x):
    model, rarity = fitted(x)
    own, far = p_values(model, rarity, x, 1 / len(x)), p_values(model, rarity, x[:1] + 100)
    assert 0 < far[0] < 0.2 < own.min() <= own.max() <= 1
    np.testing.assert_allclose(reasons(model, rarity, x, singles(x.shape[1])).sum(axis=1), 1)


def test_a_cluster_of_outliers_does_not_hide_itself():
    rng = np.random.default_rng(8)
    x, odd = rng.normal(size=(1000, 6)), np.arange(1000) < 50
    x[odd] = 3 + 0.2 * x[odd]
    model, rarity = fitted(x)
    assert average_precision_score(odd, -model.christoffel(x)) < 0.2
    assert average_precision_score(odd, -p_values(model, rarity, x, 1e-3)) > 0.8


def test_rows_in_a_hole_rank_above_the_forests():
    rng = np.random.default_rng(9)
    angles, odd = rng.uniform(0, 2 * np.pi, 1000), np.arange(1000) < 4
    x = np.column_stack([np.cos(angles), np.sin(angles)]) + 0.05 * rng.normal(size=(1000, 2))
    x[odd] *= 0.3
    forest = IsolationForest(n_estimators=30, random_state=0).fit(x).score_samples(x)
    assert (
        average_precision_score(odd, -p_values(*fitted(x), x, 1e-3))
        > 0.9
        > average_precision_score(odd, -forest)
    )


def test_the_mistyped_diamonds_are_rarest_and_explained():
    frame = pd.read_csv(Path(__file__).parents[2] / "data/diamonds.csv.gz").select_dtypes("number")
    frame = frame.drop(columns="price").loc[
        lambda rows: (rows.index % 25 == 0) | (rows.y > 20) | (rows.z > 20)
    ]
    x = ((frame - frame.median()) / (frame.quantile(0.84) - frame.median())).to_numpy()
    model, rarity = fitted(x)
    top = np.argsort(p_values(model, rarity, x, 1 / len(x)))[:3]
    causes = frame.columns[reasons(model, rarity, x[top], singles(6)).argmax(axis=1)]
    assert dict(zip(frame.index[top], causes, strict=True)) == {24067: "y", 48410: "z", 49189: "y"}


def test_reasons_for_saturated_rows_and_blocks(normal):
    _, model, rarity = normal
    shares = reasons(
        model, rarity, [[1e100, 0, 1, 0], [0.5, 0, -40, 40]], [slice(0, 1), slice(1, 2), slice(2, 4)]
    )
    assert shares[0, 0] > 0.95
    assert shares[1, 2] > 0.95


@pytest.mark.parametrize(("link", "row"), [(np.positive, [1, -1, 1, -1]), (np.square, [0, 2, 1, -1])])
def test_reasons_for_an_odd_combination(link, row):
    x = np.random.default_rng(10).uniform(-2, 2, (1500, 4))
    x[:, 1] = link(x[:, 0]) + 0.05 * x[:, 1]
    assert reasons(*fitted(x), [row], singles(4))[0, :2].sum() > 0.8


def test_wrong_shapes_are_refused(normal):
    x, model, rarity = normal
    with pytest.raises(cf.InputError, match="4 columns"):
        rarity.p_values(x[:, :3], np.ones(len(x)))
    with pytest.raises(cf.InputError, match="groups"):
        reasons(model, rarity, x[:1], [slice(4, 5)])


def test_workers_need_neither_scipy_nor_scikit_learn():
    code = "import sys, christoffel.rarity; sys.exit(bool({'scipy', 'sklearn'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)
