"""Accuracy and cost of the densities, on one thread. Times are process CPU seconds.

python benchmarks/density.py accuracy|random|million|leverage|log-concave
"""

import argparse
import time

import numpy as np
from scipy import stats
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

import christoffel as cf
from christoffel.density import leverage_from_density
from christoffel.estimators.density import ChristoffelDensity, LogConcaveDensity

# Each mixture of round Gaussians has shares, means and deviations.
MIXTURES = {
    "three scales, 1 column": ([0.5, 0.4, 0.1], [[-1], [1], [1.5]], [0.7, 0.4, 0.1]),
    "spike on a hill, 1 column": ([0.7, 0.3], [[0], [0]], [1, 0.1]),
    "one Gaussian, 1 column": ([1.0], [[0]], [1]),
    "three scales, 2 columns": ([0.5, 0.4, 0.1], [[-1, -1], [1, 1], [1.5, 1.5]], [0.7, 0.4, 0.1]),
    "two scales, 2 columns": ([0.6, 0.4], [[0, 0], [2, 1]], [1, 0.3]),
    "one Gaussian, 4 columns": ([1.0], [[0] * 4], [1]),
}


def draw(mixture, rows, seed):
    """Rows to fit, 2,000 more to test on, and the true density at those."""
    shares, means, deviations = map(np.array, mixture)
    rng = np.random.default_rng(seed)
    part = rng.choice(len(shares), rows + 2000, p=shares)
    points = means[part] + deviations[part, None] * rng.normal(size=(len(part), means.shape[1]))
    truth = stats.norm.pdf(points[rows:, None], means, deviations[:, None]).prod(axis=2) @ shares
    return points[:rows], points[rows:], truth


def cross_validated_kde(X, Z):
    """A Gaussian KDE with the one bandwidth of 25 that gives 1,000 rows the best leave-one-out likelihood."""

    def estimate(squares, bandwidth):
        volume = (2 * np.pi * bandwidth**2) ** (X.shape[1] / 2)
        return np.exp(-np.minimum(squares / (2 * bandwidth**2), 600)).mean(axis=1) / volume

    held = cdist(X[:1000], X, "sqeuclidean")
    np.fill_diagonal(held, np.inf)
    best = max(np.geomspace(0.015, 0.6, 25), key=lambda bandwidth: np.log(estimate(held, bandwidth)).mean())
    return estimate(cdist(Z, X, "sqeuclidean"), best)


def error(estimate, truth):
    return np.mean(np.abs(estimate / truth - 1))


def accuracy():
    print(
        "Mean relative error from 5,000 rows, over 3 seeds: Christoffel | gaussian_kde | cross-validated KDE"
    )
    for name in MIXTURES:
        errors = []
        for seed in range(3):
            X, Z, truth = draw(MIXTURES[name], 5000, seed)
            ours = np.exp(ChristoffelDensity().fit(X).score_samples(Z))
            estimates = ours, stats.gaussian_kde(X.T)(Z.T), cross_validated_kde(X, Z)
            errors.append([error(estimate, truth) for estimate in estimates])
        print(name, *(f"{value:.1%}" for value in np.mean(errors, axis=0)), sep=" | ", flush=True)


def random():
    print("Error over that of gaussian_kde, on 10 random mixtures of 2 to 4 scales, from 5,000 rows each")
    rng = np.random.default_rng(0)
    for width in (1, 2):
        ratios, integrals = [], []
        line, step = np.linspace(-8, 8, 200, retstep=True)
        grid = np.stack(np.meshgrid(*[line] * width), axis=-1).reshape(-1, width)
        for seed, parts in enumerate(rng.integers(2, 5, 10)):
            shares, means = rng.dirichlet(np.full(parts, 4)), rng.uniform(-2, 2, (parts, width))
            X, Z, truth = draw((shares, means, np.geomspace(1, rng.uniform(0.08, 0.25), parts)), 5000, seed)
            fitted = ChristoffelDensity().fit(X)
            ours, theirs = np.exp(fitted.score_samples(Z)), stats.gaussian_kde(X.T)(Z.T)
            ratios.append(error(ours, truth) / error(theirs, truth))
            integrals.append(np.exp(fitted.score_samples(grid)).sum() * step**width)
        print(
            f"{width} column(s) | {np.sort(ratios).round(2)} | median {np.median(ratios):.2f} | "
            f"integral {min(integrals):.3f} to {max(integrals):.3f}",
            flush=True,
        )


def million():
    print("A million rows: error | seconds to fit | rows scored a second, and the same for gaussian_kde")
    for name in ("three scales, 1 column", "three scales, 2 columns"):
        X, Z, truth = draw(MIXTURES[name], 1_000_000, 0)
        fitted, fitting = timed(ChristoffelDensity().fit, X)
        scoring = timed(fitted.score_samples, X[:200_000])[1]
        theirs, seconds = timed(stats.gaussian_kde(X.T), Z[:200].T)
        print(
            f"{name} | {error(np.exp(fitted.score_samples(Z)), truth):.1%} | {fitting:.1f} | "
            f"{200_000 / scoring:,.0f} | {error(theirs, truth[:200]):.1%} | {200 / seconds:,.0f}",
            flush=True,
        )


def leverage():
    print(
        "Leverage of 2,000 rows from a density, median / 99th percentile error: true density | gaussian_kde"
    )
    kernel = cf.Matern(1.5, 0.5)
    for name in ("three scales, 1 column", "three scales, 2 columns", "one Gaussian, 4 columns"):
        _, X, truth = draw(MIXTURES[name], 0, 0)
        exact = cf.leverage_scores(X, kernel, 1e-3, method="exact")
        cells = []
        for density in (truth, stats.gaussian_kde(X.T)(X.T)):
            errors = np.abs(leverage_from_density(density, kernel, 1e-3, X.shape[1], len(X)) / exact - 1)
            cells.append(f"{np.median(errors):.1%} / {np.quantile(errors, 0.99):.0%}")
        print(name, *cells, sep=" | ")


def log_concave():
    print("KL divergence, 10 mixed columns, 200,000 rows: log-concave | Gaussian | seconds to fit")
    for name, source in {
        "Gamma(3)": stats.gamma(3),
        "Laplace": stats.laplace(),
        "uniform": stats.uniform(),
    }.items():
        rng = np.random.default_rng(0)
        mixing, sources = rng.normal(size=(10, 10)), source.rvs((400_000, 10), random_state=rng)
        X, Z = np.split(sources @ mixing.T, 2)
        truth = source.logpdf(sources[200_000:]).sum(axis=1) - np.linalg.slogdet(mixing)[1]
        fitted, seconds = timed(LogConcaveDensity().fit, X)
        logs = fitted.score_samples(Z), stats.multivariate_normal(X.mean(axis=0), np.cov(X.T)).logpdf(Z)
        print(name, *(f"{np.mean(truth - each):.4f}" for each in logs), f"{seconds:.1f}", sep=" | ")


def timed(function, argument):
    start = time.process_time()
    return function(argument), time.process_time() - start


if __name__ == "__main__":
    parts = {
        part.__name__.replace("_", "-"): part for part in (accuracy, random, million, leverage, log_concave)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    with threadpool_limits(1):
        parts[parser.parse_args().part]()
