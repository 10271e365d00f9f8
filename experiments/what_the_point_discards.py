r"""What the point estimate throws away

If the MAP is the most probable value, why not keep just that?

A prediction needs the whole posterior, since $\mathrm{Var}(y^*) = \sigma^2 + x^{*\top} \mathrm{Cov}(w)\, x^*$, and the
second term grows with $p/n$. Nor is "most probable" a fact about the posterior alone. A density changes with its
variable, $p(\log\sigma) = \sigma\, p(\sigma)$, and so its peak moves, while a median stays where it is.
"""

import numpy as np
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import RidgeCV

import priorlens
from page import BLUE, GREY, INK, ORANGE, Page

page = Page(__file__, __doc__)
rng = np.random.default_rng(0)

lasso = priorlens.fit(*load_diabetes(scaled=False, return_X_y=True, as_frame=True), alpha=5.0)
zero = lasso.summary()["map"][:10] == 0
widest = int(np.argmax(zero * np.abs(lasso.coef_draws.mean(axis=0)) * lasso.term_sd))

# Twins: two nearly equal columns, with equal true effects. Each data set gets a Lasso and a posterior.
twins = []
for _ in range(page.size(200, 40)):
    x = rng.normal(size=(50, 1)) + 0.03 * rng.normal(size=(50, 2))
    twins.append(priorlens.fit(x, x.sum(axis=1) + rng.normal(size=50), alpha=0.1))
modes, means = (np.array([fit.summary()[name][:2] for fit in twins]) for name in ("map", "mean"))

sizes, repeats = np.array([2, 10, 20, 40, 80]), page.size(100, 15)
covered = np.empty((len(sizes), repeats, 3))
for (row, repeat), p in np.ndenumerate(np.tile(sizes[:, None], repeats)):
    x = rng.normal(size=(140, p))
    y = x @ rng.normal(size=p) * 2 / np.sqrt(p) + rng.normal(size=140)
    fit = priorlens.fit(x[:40], y[:40], "ridge", draws=250, seed=repeat)
    new, sd = fit.predict(x[40:]), np.std(y[:40] - fit.predict(x[:40])["map"])
    peer = RidgeCV(np.geomspace(1e-3, 1e5, 100)).fit(x[:40], y[:40])
    covered[row, repeat] = (
        np.mean(new["lower"].lt(y[40:]) & new["upper"].gt(y[40:])),
        np.mean(np.abs(y[40:] - new["map"]) < 1.645 * sd),
        np.mean(np.abs(y[40:] - peer.predict(x[40:])) < 1.645 * np.sqrt(-peer.best_score_)),
    )

x = np.arange(6.0)
sigma = (
    priorlens.fit(x, x + rng.normal(size=6), alpha=0, draws=page.size(50_000, 5000))
    .posterior.parameters["sigma"]
    .ravel()
)
grid = np.geomspace(*np.quantile(sigma, [1e-4, 0.97]), 300)
of_log = stats.gaussian_kde(np.log(sigma))(np.log(grid))
densities = {"sigma²": of_log / grid**2, "sigma": of_log / grid, "1/sigma²": of_log * grid**2}
peaks = {name: grid[density.argmax()] for name, density in densities.items()}

with page.figure("discarded", "Four things that a mode does not tell you", 6, 2, 2) as axes:
    axes[0, 0].hist(lasso.coef_draws[:, widest], 60, density=True, color=ORANGE, alpha=0.5)
    axes[0, 0].axvline(0, color=INK)
    axes[0, 0].set(
        title="The Lasso says exactly 0; no draw does",
        xlabel=f"coefficient of {lasso.terms[widest]}, diabetes",
        ylabel="density",
    )
    axes[0, 1].plot(*modes.T, "D", color=INK, ms=3, alpha=0.5, label="Lasso")
    axes[0, 1].plot(*means.T, "o", color=ORANGE, ms=3, alpha=0.5, label="posterior mean")
    axes[0, 1].set(title="Twins, both truly 1: a dot for each data set", xlabel="first twin", ylabel="second twin")
    for k, (label, colour) in enumerate(
        [("posterior", BLUE), ("MAP ± residual sd", INK), ("RidgeCV ± CV error", GREY)]
    ):
        axes[1, 0].errorbar(
            sizes / 40,
            100 * covered[..., k].mean(axis=1),
            200 * stats.sem(covered[..., k], axis=1),
            fmt="o-",
            ms=3,
            color=colour,
            label=label,
        )
    axes[1, 0].axhline(90, color=GREY, lw=0.8, ls="--")
    axes[1, 0].set(title="90% prediction intervals, Ridge, n = 40", xlabel="p/n", ylabel="coverage, %")
    for (name, density), style in zip(densities.items(), (":", "-", "--"), strict=True):
        axes[1, 1].plot(grid, density / density.max(), style, color=BLUE, label=f"density of {name}")
    axes[1, 1].set(title="One posterior, three modes", xlabel="sigma", ylabel="relative height", ylim=(0, 1.45))
    for each in axes.ravel()[1:]:
        each.legend()

page.claim(
    zero.any() and lasso.coef_draws.all(),
    f"At alpha 5 the Lasso has {zero.sum()} exact zeros. Among {len(lasso.coef_draws):,} draws there are "
    f"{np.sum(lasso.coef_draws == 0)}.",
)
dropped = np.mean((modes == 0).any(axis=1))
page.claim(
    modes.std() > 2 * means.std(),
    f"The Lasso drops one twin in {dropped:.0%} of data sets. Its estimates vary with sd {modes.std():.2f}, "
    f"and the posterior means with {means.std():.2f}.",
)
posterior, plug_in, fair = covered.mean(axis=1).T
page.claim(
    np.abs(posterior - 0.9).max() < 0.07 and plug_in[-1] < 0.7,
    f"As p/n grows to 2, the posterior's intervals keep {posterior.min():.0%} to {posterior.max():.0%} coverage. "
    f"The plug-in's fall from {plug_in[0]:.0%} to {plug_in[-1]:.0%} with its residual sd. RidgeCV with its "
    f"cross-validated error keeps {fair.min():.0%} to {fair.max():.0%}.",
)
page.claim(
    peaks["1/sigma²"] > 1.3 * peaks["sigma²"],
    'With six rows, the "most probable" sigma is '
    + ", ".join(f"{peak:.2f} from the density of {name}" for name, peak in peaks.items())
    + ".",
)
page.finish()
