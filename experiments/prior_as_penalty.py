r"""A prior is a penalty

What has someone who adds a penalty assumed about the coefficients?

The posterior's mode minimises $\mathrm{RSS}/2\sigma^2 - \log p(w)$. So a Normal prior of standard deviation $b$ is
Ridge, and a Laplace prior of scale $b$ is the Lasso, at scikit-learn's

$$\alpha_\text{Ridge} = \frac{\sigma^2}{b^2}, \qquad \alpha_\text{Lasso} = \frac{\sigma^2}{n\,b}.$$

On one standardised column with least-squares estimate $z$, Ridge gives $z/(1 + \alpha/n)$, and the Lasso gives
$\mathrm{sign}(z)\,(|z| - \alpha)_+$.
"""

import numpy as np
from scipy import stats

import priorlens
from page import COLOURS, GREY, Page, short_fit

page = Page(__file__, __doc__)
n, width = 10, 0.5
x = np.resize([-1.0, 1.0], n)
noise = np.random.default_rng(0).normal(size=n)
noise -= noise.mean() + x * (x @ noise) / n  # so that least squares gives exactly z
families = {"ridge": stats.norm(0, width), "lasso": stats.laplace(0, width)}
z, sigmas = np.linspace(-2, 2, 41), np.geomspace(0.5, 4, 7)


def fit_at(prior: str, estimate: float, sigma: float) -> priorlens.Fit:
    return short_fit(x, estimate * x + noise, prior, sigma=sigma, scale=width / sigma)


modes = {prior: np.array([fit_at(prior, value, 2.0).summary()["map"]["x0"] for value in z]) for prior in families}
formulas = {"ridge": z / (1 + 4 / width**2 / n), "lasso": np.sign(z) * np.maximum(np.abs(z) - 4 / (n * width), 0)}
alphas = {prior: [fit_at(prior, 1.0, sigma).alpha for sigma in sigmas] for prior in families}

with page.figure(
    "penalties", "The Normal prior shrinks every estimate; the Laplace prior's corner makes zeros", 5.2, 2, 2
) as axes:
    w = np.linspace(-2, 2, 401)
    for prior, family in families.items():
        style = {"color": COLOURS[prior]}
        axes[0, 0].plot(w, family.pdf(w), label=f"{'Normal' if prior == 'ridge' else 'Laplace'}: {prior}", **style)
        axes[0, 1].plot(w, family.logpdf(0) - family.logpdf(w), **style)
        axes[1, 0].plot(z, formulas[prior], z, modes[prior], "o", ms=2.5, **style)
        axes[1, 1].loglog(sigmas, alphas[prior], "o-", ms=3, **style)
    axes[1, 0].plot(z, z, color=GREY, lw=0.8, ls="--")
    axes[0, 0].set(title="The priors", xlabel="w", ylabel="density")
    axes[0, 0].legend(loc="upper left")
    axes[0, 1].set(title="Their negative logs: the penalties", xlabel="w", ylabel="−log density")
    axes[1, 0].set(title="Formula (line) and MAP (dots)", xlabel="least-squares estimate", ylabel="MAP")
    axes[1, 1].set(title="One prior, more noise", xlabel="sigma", ylabel="alpha")
    axes[1, 1].set_xticks([0.5, 1, 2, 4], ["0.5", "1", "2", "4"])
    axes[1, 1].minorticks_off()

gap = max(np.abs(modes[prior] - formulas[prior]).max() for prior in families)
page.claim(gap < 1e-10, f"The modes follow proportional shrinkage and soft thresholding to {gap:.0e}.")
zeros = {prior: int(np.sum(modes[prior][z != 0] == 0)) for prior in families}
page.claim(
    zeros["lasso"] > zeros["ridge"] == 0,
    f"Of {np.sum(z != 0)} estimates that are not zero, the Lasso sets {zeros['lasso']} to zero and Ridge "
    f"{zeros['ridge']}.",
)
powers = [np.polyfit(np.log(sigmas), np.log(alphas[prior]), 1)[0] for prior in families]
page.claim(
    np.allclose(powers, 2),
    f"With the prior unchanged, alpha grows as sigma to the power {powers[0]:.2f} for Ridge and {powers[1]:.2f} for "
    "the Lasso. An alpha means nothing without its noise level.",
)
page.finish()
