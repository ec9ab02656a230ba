"""Draw the experiments of Pauwels, Bach and Vert into docs/images: python docs/figures.py"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import christoffel as cf
from christoffel.density import spectrum_of

GRID = np.linspace(-2, 2, 2000)
WAVE = np.where(np.abs(GRID) < 1.5, 1 + 0.8 * np.cos(2 * np.pi * GRID), 0) / 3
STEPS = np.select([np.abs(GRID) > 1.5, GRID < -0.5, GRID < 0.5], [0, 0.2, 0.5], 0.3)
COLOURS = ["#0072B2", "#D55E00", "#009E73"]


def riemann(kernel, ridge, density=WAVE):
    return cf.fit(GRID, kernel, ridge, weights=density, method="exact")


def panels(count, **options):
    return plt.subplots(1, count, figsize=(10, 3.2), layout="constrained", **options)


def ridge_label(ridge):
    return f"λ = $10^{{{np.log10(ridge):.0f}}}$"


def shade(axis, density=WAVE, label="true density"):
    axis.fill_between(GRID, density, color="0.85", linewidth=0, label=label)
    axis.set_xlabel("x")


def minimisers():
    figure, axes = panels(2, sharey=True)
    models = {ridge: riemann(cf.Matern(2, 0.2), ridge) for ridge in (1e-1, 1e-3, 1e-5)}
    for axis, z, where in zip(axes, (0.0, 1.7), ("inside", "outside"), strict=True):
        shade(axis)
        for ridge, model in models.items():
            axis.plot(GRID, model.minimiser(z)(GRID), label=ridge_label(ridge))
        axis.set(title=f"Minimiser at z = {z:g}, {where} the support", xlim=(z - 0.7, min(z + 0.7, 2)))
    axes[0].legend()
    return figure


def recovery():
    figure, axes = panels(4, sharey=True)
    for axis, nu in zip(axes, (1, 2, 3, 4), strict=True):
        model = riemann(cf.Matern(nu, 0.2), 1e-3)
        shade(axis)
        axis.plot(GRID, model.density(GRID), label="exact law")
        axis.plot(GRID, model.density(GRID, "power"), "--", label="power law")
        axis.set(title=f"ν = {nu}, {ridge_label(1e-3)}", xlim=(0, 2))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def rates():
    figure, axes = panels(2, sharey=True)
    ridges = np.logspace(-7, -1, 7)
    for nu, colour, size in zip((1, 2, 4), COLOURS, (11, 7, 3), strict=True):
        kernel = cf.Matern(nu, 0.2)
        spectrum = spectrum_of(kernel, 1)
        a = spectrum.exponent
        values = np.array([riemann(kernel, ridge).christoffel([0.0, 1.9]) for ridge in ridges])
        axes[0].loglog(ridges, values[:, 0], "o", color=colour, label=f"ν = {nu}, slope {a:.2f}")
        axes[0].loglog(ridges, ridges**a * WAVE.max() ** (1 - a) / spectrum.q0, color=colour)
        axes[1].loglog(ridges, values[:, 1], "o", color=colour, markersize=size)
    axes[1].loglog(ridges, ridges, color="0.3", label="C = λ", zorder=1)
    axes[0].set(title="Inside (z = 0), with the power law as lines", xlabel="λ", ylabel="C")
    axes[1].set(title="Outside (z = 1.9): slope 1 for every ν", xlabel="λ")
    for axis in axes:
        axis.legend()
    return figure


def piecewise():
    figure, axis = panels(1)
    shade(axis, STEPS)
    for ridge in (1e-2, 1e-4):
        axis.plot(GRID, riemann(cf.Matern(1.5, 0.2), ridge, STEPS).density(GRID), label=ridge_label(ridge))
    axis.set(title="A piecewise constant density, recovered with ν = 1.5", ylabel="density")
    axis.legend()
    return figure


def gaussian():
    figure, axes = panels(2, sharey=True)
    kernels = {
        "Matérn, ν = 2: the steps sharpen as λ falls": cf.Matern(2, 0.5),
        "Gaussian: they stay blurred, and ripple": cf.Gaussian(0.5),
    }
    for axis, (title, kernel) in zip(axes, kernels.items(), strict=True):
        shade(axis, STEPS / STEPS.max(), "true density over its peak")
        for ridge in (1e-2, 1e-5, 1e-8):
            values = riemann(kernel, ridge, STEPS).christoffel(GRID)
            axis.plot(GRID, values / values[len(GRID) // 2], label=ridge_label(ridge))
        axis.set(title=title)
    axes[0].set_ylabel("C(x)/C(0)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


if __name__ == "__main__":
    plt.switch_backend("agg")
    plt.rcParams.update({"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False})
    plt.rcParams["axes.prop_cycle"] = plt.cycler(color=COLOURS)
    for draw in (minimisers, recovery, rates, piecewise, gaussian):
        draw().savefig(Path(__file__).parent / "images" / f"density-{draw.__name__}.png", dpi=100)
