"""The recursions against row-by-row loops, and against their known rates."""

import numpy as np
import pytest

from christoffel.errors import InputError
from christoffel.kernels import Gaussian
from christoffel.regression import Shuffle, least_mean_squares, step_exponent, steps


@pytest.mark.parametrize("momentum", [False, True])
def test_blocks_equal_the_loop(momentum):
    rng = np.random.default_rng(0)
    features = rng.standard_t(3, (150, 7))
    targets, rates, shares = rng.normal(size=(150, 2)), rng.random((150, 2)) / 7, rng.random(150)
    rates[::9, 0] = 0
    theta, anchor, push, total = rng.normal(size=(7, 2)), rng.normal(size=(7, 2)), np.array([0.01, 0.03]), 0
    rows = features, steps.block_grams(features), targets, rates
    if momentum:
        last, _, summed = steps.accelerated(*rows, theta, anchor, push, 20.0, shares)
    else:
        last, summed = steps.plain(*rows, theta, shares)
    for t, (x, y, rate, share) in enumerate(zip(features, targets, rates, shares, strict=True), start=21):
        move = np.outer(x, rate * (y - x @ theta) / (1 + rate * (x @ x)))
        theta = theta + move
        if momentum:
            anchor = anchor + push * t * move
            theta = (t * theta + anchor) / (t + 1)
        total = total + share * theta
    np.testing.assert_allclose(last, theta, atol=1e-11)
    np.testing.assert_allclose(summed, total, atol=1e-10)


def test_a_batch_takes_the_implicit_step_along_its_gradient():
    rng = np.random.default_rng(0)
    values, whitener = rng.standard_t(3, (150, 90)), np.tril(rng.normal(size=(90, 90))) / 9
    targets, rates, shares = rng.normal(size=(150, 2)), rng.random((150, 2)) * [1e-3, 10], rng.random(150)
    theta, total = rng.normal(size=(90, 2)), 0
    last, summed = steps.batched(values, whitener, 40, targets, rates, theta, shares)
    for start in range(0, 150, 40):
        x, y, rate = (part[start : start + 40] for part in (values @ whitener.T, targets, rates))
        theta = theta.copy()
        for learner, root in enumerate(np.sqrt(rate.T)):
            errors = root * (y[:, learner] - x @ theta[:, learner])
            gradient = x.T @ (root * errors)
            line = np.concatenate([gradient, root * (x @ gradient)])[:, None]
            theta[:, learner] += np.linalg.lstsq(line, np.append(np.zeros(90), errors))[0] * gradient
        total = total + shares[start : start + 40].sum() * theta
    np.testing.assert_allclose(last, theta, atol=1e-10)
    np.testing.assert_allclose(summed, total, atol=1e-8)


@pytest.mark.parametrize("online", [False, True])
def test_the_kernel_form_equals_the_loop(online):
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=150), rng.normal(size=150)
    gram = np.exp(-(np.subtract.outer(x, x) ** 2) / 2)
    values, total = np.zeros(150), np.zeros(150)
    for t in range(150):
        values = values + (t + 1 if online else 150) ** -0.4 * (y[t] - values[t]) * gram[t]
        total += values
    fit = least_mean_squares(x, y, Gaussian(1.0), exponent=0.4, online=online)
    np.testing.assert_allclose(fit.predict(x), total / 151, atol=1e-12)


def test_a_step_that_overshoots_is_refused():
    with pytest.raises(InputError, match="at most 2"):
        least_mean_squares(np.arange(9.0), np.ones(9), Gaussian(1.0), step=3.0)


class Spline:
    def __init__(self, order):
        self.of = (lambda v: (1 / 6 - v) / 2) if order == 1 else (lambda v: (1 / 30 - v * v) / 24)

    def __call__(self, left, right):
        gap = np.abs(left - right.T)
        return self.of(gap * (1 - gap))

    def diag(self, points):
        return self.of(np.zeros(len(points)))


BERNOULLI = {1: [1, -1 / 2], 2: [1, -1, 1 / 6], 3: [1, -3 / 2, 1 / 2, 0]}


@pytest.mark.parametrize(
    ("order", "degree", "smoothness", "exponent", "risk", "within"),
    [
        (1, 2, 0.75, 1 / 2, 1.855e-4, 0.15),
        (2, 2, 0.375, 0, 1.362e-4, 0.2),
        (1, 3, 1.25, 3 / 5, 7.778e-5, 0.2),
        (2, 1, 0.125, 0, 1.054e-2, 0.03),
    ],
)
def test_spline_risks(order, degree, smoothness, exponent, risk, within):
    assert step_exponent(2 * order, smoothness) == pytest.approx(exponent)
    rng, grid, risks = np.random.default_rng(2), (np.arange(400) + 0.5) / 400, []
    for _ in range(60):
        x = rng.random(1000)
        y = np.polyval(BERNOULLI[degree], x) + 0.1 * rng.normal(size=1000)
        fit = least_mean_squares(x, y, Spline(order), exponent=exponent)
        risks.append(np.mean((fit.predict(grid) - np.polyval(BERNOULLI[degree], grid)) ** 2))
    assert np.mean(risks) == pytest.approx(risk, rel=within)


def excess_risk(rows, deviations, truth, noise, momentum, learners=1):
    """Of the average of the iterates. Each learner sees its own noise."""
    rng, size = np.random.default_rng(3), len(deviations)
    features = rng.normal(size=(rows, size)) * deviations
    targets = (features @ truth)[:, None] + noise * rng.normal(size=(rows, learners))
    rates = np.full(targets.shape, 0.25 / (deviations**2).sum())
    data, zero = (features, steps.block_grams(features), targets, rates), np.zeros((size, learners))
    shares = np.diff(np.linspace(0, 1, rows + 1) ** 2)
    if momentum:
        average = steps.accelerated(*data, zero, zero, np.full(learners, 0.25 / size), 0.0, shares)[2]
    else:
        average = steps.plain(*data, zero, shares)[1]
    return (deviations**2 @ (average - truth[:, None]) ** 2).mean()


def slope(*problem):
    sizes = [2000, 8000, 32000]
    return np.polyfit(np.log(sizes), np.log([excess_risk(rows, *problem) for rows in sizes]), 1)[0]


def test_the_accelerated_bias_falls_as_the_square():
    # Eigenvalues spread over many decades, so that no horizon here reaches the smallest.
    problem = 10 ** -np.linspace(0, 5, 30), np.ones(30), 0.0
    assert slope(*problem, True) == pytest.approx(-2, abs=0.2)
    assert slope(*problem, False) == pytest.approx(-1, abs=0.2)


def test_the_accelerated_variance_falls_as_the_rows():
    assert slope(1 / np.arange(1, 11), np.zeros(10), 1.0, True, 16) == pytest.approx(-1, abs=0.15)


@pytest.mark.parametrize(("rows", "size"), [(0, 5), (1, 5), (1000, 1), (1001, 64), (700_001, 5000)])
def test_a_shuffle_holds_each_row_once(rows, size):
    batches = list(Shuffle(rows, 4, size))
    assert all(len(batch) <= size for batch in batches)
    np.testing.assert_array_equal(np.sort(np.concatenate([np.empty(0), *batches])), np.arange(rows))


def test_every_batch_covers_the_table():
    plan = Shuffle(1_000_000, 5, 8192)
    joined = np.concatenate([np.arange(*pair) for pair in plan.ranges(7)])
    np.testing.assert_array_equal(joined[plan.order(7)], plan.positions(7))
    assert np.histogram(joined, 10, (0, 1_000_000))[0].min() > 750
    assert not np.array_equal(plan.ranges(7), Shuffle(1_000_000, 6, 8192).ranges(7))
