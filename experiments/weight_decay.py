r"""Weight decay is Ridge, and early stopping nearly is

Neural networks are regularised by decaying their weights and by stopping early. Which prior is that?

A step of size $\eta$ on MSE/2 with decay $\lambda$ stands still exactly at Ridge with $\alpha = n\lambda$. Without
decay, after a time $t = \eta \cdot \text{steps}$, a direction of curvature $s$ has covered the share

$$1 - e^{-ts} \quad \text{of its way, where Ridge covers} \quad \frac{s}{s + \lambda}.$$

At $t = 1/\lambda$ these are close, and the estimation risk $E\|\hat w - w\|^2$ of stopping is at most 1.69 times
Ridge's (Ali, Kolter and Tibshirani 2019).
"""

import numpy as np

import priorlens
from page import BLUE, GREEN, GREY, INK, Page

page = Page(__file__, __doc__)
rng = np.random.default_rng(0)
n, p, decay = 60, 20, 0.1
RAW = {"standardize": False, "intercept": False}


def problem() -> tuple[np.ndarray, np.ndarray]:
    return rng.normal(size=(n, p)) * np.geomspace(1, rng.uniform(0.1, 1), p), rng.normal(size=p) * rng.uniform(0.1, 1)


def risks(x: np.ndarray, w: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Exact, with unit noise. Both estimates are linear in y, so each direction of the noise needs one run."""
    targets = [x @ w, *np.linalg.svd(x, full_matrices=False).U.T]
    runs = [priorlens.early_stopping(x, y, learning_rate=0.01, steps=10_000, **RAW) for y in targets]
    stopped = np.array([run.coef for run in runs])
    ridge = np.array([priorlens.path(x, y, "ridge", runs[0].alphas, **RAW).coef for y in targets])
    stopping_risk, ridge_risk = (
        np.sum((each[0] - w) ** 2, axis=1) + np.sum(each[1:] ** 2, axis=(0, 2)) for each in (stopped, ridge)
    )
    return 0.01 * runs[0].steps, stopping_risk, ridge_risk


x, w = problem()
y = x @ w + rng.normal(size=n)
decayed = priorlens.weight_decay(x, y, decay, **RAW)
distance = np.abs(decayed.coef - priorlens.path(x, y, "ridge", [decayed.alpha], **RAW).coef).max(axis=1)
stopped = priorlens.early_stopping(x, y, learning_rate=0.01, steps=10_000, **RAW)
ridge = priorlens.path(x, y, "ridge", stopped.alphas, **RAW)
curves = [risks(x, w), *(risks(*problem()) for _ in range(page.size(19, 1)))]
time, ratios = curves[0][0], np.array([stopping / penalised for _, stopping, penalised in curves])

with page.figure("descent", "Weight decay ends at Ridge; stopping early follows Ridge's path", 5.4, 2, 2) as axes:
    axes[0, 0].semilogy(decayed.steps, np.maximum(distance, 1e-16), color=INK)
    axes[0, 0].set(title="With decay: distance from Ridge", xlabel="step", ylabel="largest difference")
    axes[0, 1].semilogx(time, stopped.coef[:, :6], color=GREEN, lw=1)
    axes[0, 1].semilogx(time, ridge.coef[:, :6], color=BLUE, lw=1, ls="--")
    axes[0, 1].set(title="Stopping (solid) and Ridge (dashed)", xlabel="t = 1/lambda", ylabel="six coefficients")
    axes[1, 0].semilogx(time, curves[0][1], color=GREEN, label="early stopping")
    axes[1, 0].semilogx(time, curves[0][2], color=BLUE, ls="--", label="Ridge")
    axes[1, 0].set(title="Estimation risk", xlabel="t = 1/lambda", ylabel="expected squared distance")
    axes[1, 0].legend()
    axes[1, 1].semilogx(time, ratios.T, color=GREY, lw=0.7)
    axes[1, 1].axhline(1.69, color=INK, ls=":")
    axes[1, 1].set(
        title=f"The ratio on {len(curves)} problems, and its bound", xlabel="t = 1/lambda", ylabel="stopping / Ridge"
    )

page.claim(
    distance[-1] < 1e-9,
    f"After {decayed.steps[-1]} steps with decay {decay}, the weights are within {distance[-1]:.0e} of Ridge at alpha "
    f"{decayed.alpha:g}.",
)
page.claim(
    ratios.max() <= 1.69,
    f"Over {len(curves)} problems and all stopping times, the risk of stopping is {ratios.min():.2f} to "
    f"{ratios.max():.2f} times Ridge's, within the bound of 1.69.",
)
page.finish()
