"""The design and the solvers, from rows to predictions."""

import copy
from dataclasses import replace
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from christoffel import regression
from christoffel.errors import InputError
from christoffel.estimators.regressor import OnlineKernelRegressor
from christoffel.kernels import Gaussian, Linear, Polynomial
from christoffel.rows import Rows


def table(count, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3))
    x[:, 0] += shift
    y = np.sin(2 * x[:, :1]) * np.cos(x[:, 1:2]) + 0.2 * rng.normal(size=(count, 1))
    return Rows.of(x, np.ones(count), seed, targets=y)


def learned(state, rows):
    for index in regression.Shuffle(len(rows), 0, 2048):
        state = regression.learn(state, regression.prepare(state.design, rows[index]))
    return state


def solve(design, rows):
    if design.solver == "direct":
        solved = regression.finish(design, regression.summarise(design, rows))
        return solved.predictor, solved.report
    state = learned(regression.start(design), rows)
    return regression.predictor(state), regression.report(state)


def error(predictor, rows):
    return np.mean((predictor.predict(rows.points) - rows.targets) ** 2)


DIAMONDS = Path(__file__).parents[2] / "data" / "diamonds.csv.gz"
TRAIN, TEST = table(12_000, 0), table(4000, 1)


@pytest.fixture(scope="module")
def design():
    return regression.design(TRAIN, len(TRAIN))


def test_the_design_ignores_an_idle_column_and_takes_few_landmarks(design):
    assert design.span.stretch[2] < 0.3 * design.span.stretch[:2].min()
    assert design.landmarks <= 256


@pytest.mark.parametrize("solver", regression.SOLVERS)
def test_sorted_rows_learn_well_and_the_report_is_honest(design, solver):
    predictor, report = solve(replace(design, solver=solver), TRAIN[np.argsort(TRAIN.targets[:, 0])])
    best = error(solve(replace(design, solver="direct"), TRAIN)[0], TEST)
    assert error(predictor, TEST) < 1.05 * best < 1.15 * 0.2**2
    assert report.rmse[0] == pytest.approx(error(predictor, TEST) ** 0.5, rel=0.06)
    columns = np.column_stack([np.ones(len(TEST)), TEST.points])
    linear = (np.linalg.lstsq(columns, TEST.targets)[1][0] / len(TEST)) ** 0.5
    assert report.linear_rmse[0] == pytest.approx(linear, rel=0.06)
    assert report.r2[0] > 0.8 > 0.2 > report.linear_r2[0]
    assert report.rows == len(TRAIN)
    assert len(report.curve_rows) < 40


def test_the_pass_starts_from_the_trial_whose_rows_do_not_measure_the_error(design):
    assert error(regression.predictor(regression.start(design)), TEST) < 0.05
    unseen = regression.prepare(design, replace(TRAIN, positions=TRAIN.positions[::-1])).unseen
    np.testing.assert_array_equal(np.flatnonzero(~unseen), np.sort(np.argsort(TRAIN.keys)[:4096]))
    assert np.isnan(regression.report(learned(regression.start(design), TRAIN[~unseen])).rmse[0])
    assert len(regression.design(TRAIN[:300], 300, lengthscale=1.0, landmarks=8).studied) == 180
    repeats = replace(TRAIN, points=TRAIN.points.round(), targets=TRAIN.targets.round())
    assert not regression.design(repeats, len(repeats), lengthscale=1.0, landmarks=8).initial.any()


def test_one_pass_over_diamonds_sorted_by_price_is_near_the_direct_solver():
    frame = pd.get_dummies(pd.read_csv(DIAMONDS).sort_values("price", kind="stable"))
    y, x = frame.pop("price").to_numpy(float), frame.to_numpy(float)
    test = np.random.default_rng(0).random(len(y)) < 0.2
    rows = Rows.of(x[~test], np.ones(np.sum(~test)), 0, targets=y[~test, None])
    held = Rows.of(x[test], np.ones(np.sum(test)), 0, targets=y[test, None])
    design = regression.design(rows, len(rows), standardise=True)
    online, direct = (error(solve(replace(design, solver=name), rows)[0], held) for name in ("sgd", "direct"))
    assert online < 1.05 * direct


def test_the_direct_solver_is_ridge_regression_on_the_landmarks():
    rng = np.random.default_rng(2)
    x, weights = rng.uniform(-1, 1, (600, 2)), rng.uniform(0, 3, 600)
    y = np.column_stack([np.sin(4 * x[:, 0]), 50 + 9 * x[:, 0] * x[:, 1]]) + rng.normal(size=(600, 2)) / 10
    y[::3, 1] = np.nan
    rows = Rows.of(x, weights, 0, targets=y)
    design = regression.design(rows, 600, kernel=Gaussian(0.4), ridge=1e-3, landmarks=30)
    parts = (rows[::3], rows[1::3], rows[2::3])
    sums = reduce(regression.merge, (regression.summarise(design, part) for part in parts))
    predictions = regression.finish(design, sums).predictor.predict(x)

    def kernel(left):
        return np.exp(-((left[:, None] - design.span.landmarks) ** 2).sum(axis=2) / 0.32)

    features = np.column_stack([np.ones(600), (x - x.mean(axis=0)) / x.std(axis=0) / 2**0.5, kernel(x)])
    penalty = np.eye(33)
    penalty[3:, 3:] = kernel(design.span.landmarks)
    for values, predicted in zip(y.T, predictions.T, strict=True):
        share = np.where(np.isnan(values), 0, weights)
        share, values = share / share.sum(), np.nan_to_num(values)
        mean, weighted = share @ values, features.T * share
        solution = np.linalg.solve(weighted @ features + 1e-3 * penalty, weighted @ (values - mean))
        np.testing.assert_allclose(predicted, mean + features @ solution, atol=1e-3)


@pytest.mark.parametrize("solver", regression.SOLVERS)
def test_weights_and_missing_targets(solver):
    raised = np.arange(len(TRAIN)) % 2
    targets = np.column_stack([TRAIN.targets[:, 0] + raised, 100 * TRAIN.points[:, 2] ** 2])
    targets[::5, 0] = targets[::3, 1] = np.nan
    rows = Rows.of(TRAIN.points, 1e6 * (1 + 2 * raised), 0, targets=targets)
    design = regression.design(rows, len(rows), solver=solver, lengthscale=2.0, landmarks=100)
    predicted = solve(design, rows)[0].predict(TEST.points)
    assert np.mean(predicted[:, 0] - TEST.targets[:, 0]) == pytest.approx(0.75, abs=0.05)
    assert np.median(np.abs(predicted[:, 1] - 100 * TEST.points[:, 2] ** 2)) < 8


def test_learning_repeats_and_leaves_its_arguments_alone(design):
    state = learned(regression.start(design), TRAIN[:500])
    prepared = regression.prepare(design, TRAIN[500:900])
    saved = copy.deepcopy((state, prepared))
    first, second = regression.learn(state, prepared), regression.learn(state, prepared)
    np.testing.assert_equal(first.average, second.average)
    np.testing.assert_equal(vars(prepared), vars(saved[1]))
    np.testing.assert_equal(state.iterate, saved[0].iterate)
    predictor = regression.predictor(first)
    np.testing.assert_allclose(predictor.predict(TEST.points[7]), predictor.predict(TEST.points)[7:8], 1e-8)
    assert np.abs(predictor.predict([[1e30, 0, 0]])) < 1e3


def test_fading_follows_a_change(design):
    state = learned(regression.start(design), TRAIN)
    new, test = (replace(rows, targets=-rows.targets) for rows in (table(4000, 3), TEST))
    kept, faded = (learned(regression.faded(state, keep), new) for keep in (1, 0.05))
    assert error(regression.predictor(faded), test) < 0.06 < error(regression.predictor(kept), test)


def test_rows_in_a_new_region_get_landmarks(design):
    assert regression.extended(design, TRAIN, table(3000, 4)) is design
    new, test = table(6000, 5, shift=9), table(2000, 6, shift=9)
    wider = regression.extended(design, TRAIN, new)
    assert wider.landmarks > design.landmarks
    state = regression.moved_state(learned(regression.start(design), TRAIN), wider, len(new))
    state = regression.learn(state, regression.prepare(wider, new, rehearsal=TRAIN[:6000]))
    assert regression.report(state).rows == len(TRAIN) + len(new)
    sums = regression.moved_sums(regression.summarise(design, TRAIN), design, wider, TRAIN[:3000])
    direct = regression.finish(wider, sums.merge(regression.summarise(wider, new))).predictor
    for predictor in (regression.predictor(state), direct):
        assert max(error(predictor, test), error(predictor, TEST)) < 0.06


@pytest.mark.parametrize("solver", ["sgd", "accelerated"])
def test_heavy_tails_do_not_diverge(solver):
    rng = np.random.default_rng(7)
    x = rng.standard_t(1.5, (9000, 3))
    y = x[:, 0] + rng.normal(size=9000)
    model = OnlineKernelRegressor(Polynomial(2, 5.0), solver=solver).fit(x, y)
    assert np.median(np.abs(model.predict(x) - y)) < 3


@pytest.mark.parametrize("solver", regression.SOLVERS)
@pytest.mark.parametrize("kernel", [None, Linear()])
def test_constant_columns_and_targets(solver, kernel):
    model = OnlineKernelRegressor(kernel, solver=solver).fit(np.zeros((30, 2)), np.full(30, 7.0))
    np.testing.assert_allclose(model.predict([[0, 0], [1, 2]]), 7)


@pytest.mark.parametrize(
    ("value", "pins", "message"),
    [
        (np.nan, {}, "no value"),
        (np.inf, {}, "inf in row 0"),
        (1.0, {"solver": "adam"}, "sgd, accelerated, direct"),
        (1.0, {"landmarks": 0}, "whole number"),
        (1.0, {"landmarks": 5000, "memory": 10**8}, "at most 790"),
        (1.0, {"kernel": Linear(), "lengthscale": 1.0}, "no lengthscale"),
    ],
)
def test_wrong_input_is_named(value, pins, message):
    with pytest.raises(InputError, match=message):
        regression.design(replace(TEST, targets=np.full((len(TEST), 1), value)), len(TEST), **pins)


def test_a_text_target_is_refused():
    with pytest.raises(InputError, match=r"y must hold real numbers.*'fair'"):
        OnlineKernelRegressor().fit(np.eye(2), ["fair", "good"])


def test_overflow_is_never_a_result(design):
    prepared = regression.prepare(design, replace(TEST, targets=TEST.targets * 1e200))
    with pytest.raises(InputError, match="overflowed"):
        regression.learn(regression.start(design), prepared)


@pytest.mark.parametrize("solver", ["sgd", pytest.param("direct", marks=pytest.mark.slow)])
def test_scikit_learn_accepts_the_estimator(solver):
    check_estimator(OnlineKernelRegressor(solver=solver), on_skip=None)


@pytest.mark.slow
def test_a_stream_of_small_unscaled_batches():
    model, units = OnlineKernelRegressor(), np.array([1e4, 1e-3, 1])
    for start in range(0, len(TRAIN), 100):
        batch = TRAIN[start : start + 100]
        model.partial_fit(batch.points * units, batch.targets[:, 0])
    assert np.mean((model.predict(TEST.points * units) - TEST.targets[:, 0]) ** 2) < 0.046
    assert model.report_.rows == len(TRAIN)


@pytest.mark.parametrize("noise", [0.3, 0.01])
def test_a_long_table_learns_in_batches_as_well_as_the_direct_solver(noise):
    rng = np.random.default_rng(0)
    x = rng.standard_t(5, (110_000, 3))
    y = np.sin(x[:, 0] * x[:, 1]) + np.cos(x[:, 2]) + noise * rng.normal(size=len(x))
    weights, train, test = rng.lognormal(size=len(x)), slice(100_000), slice(100_000, None)
    errors = {}
    for solver in ("sgd", "direct"):
        model = OnlineKernelRegressor(solver=solver, n_landmarks=300).fit(x[train], y[train], weights[train])
        assert bool(model.design_.batch) == (solver == "sgd")
        errors[solver] = np.mean((model.predict(x[test]) - y[test]) ** 2)
        assert model.report_.rmse[0] == pytest.approx(errors[solver] ** 0.5, rel=0.15)
    assert errors["sgd"] <= 1.05 * errors["direct"]
