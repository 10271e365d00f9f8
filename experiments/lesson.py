# %% [markdown]
# The ten columns are standardised, and the target is centred, so that no intercept is needed. The noise's standard
# deviation `sigma` and the priors' width `b` are taken as known.
# %%
import arviz as az
import numpy as np
import pymc as pm
from sklearn.datasets import load_diabetes

X, y = load_diabetes(return_X_y=True, as_frame=True)
names, X, y = list(X), (X / X.std(ddof=0)).to_numpy(), (y - y.mean()).to_numpy()
sigma, b = 54.0, 3.0

# %% [markdown]
# Two models, which differ in one word. `find_MAP` gives the most probable point, and `sample` the whole posterior.
# %%
modes, draws = {}, {}
for name, family in {"Normal": pm.Normal, "Laplace": pm.Laplace}.items():
    with pm.Model(coords={"term": names}):
        w = family("w", 0, b, dims="term")
        pm.Normal("y", X @ w, sigma, observed=y)
        found = pm.find_MAP(jitter=False, return_inferencedata=True, progressbar=False)
        modes[name] = found.posterior["w"].values.ravel()
        draws[name] = pm.sample(chains=4, random_seed=0, progressbar=False)

# %% [markdown]
# Now without PyMC. Ridge has a closed form. The Lasso is found one coefficient at a time: fit it to what the others
# leave, and move it towards zero by the penalty.
# %%
ridge = np.linalg.solve(X.T @ X + sigma**2 / b**2 * np.eye(10), X.T @ y)
lasso = np.zeros(10)
for _ in range(1000):
    for j in range(10):
        z = X[:, j] @ (y - X @ lasso) + len(y) * lasso[j]
        lasso[j] = np.sign(z) * max(abs(z) - sigma**2 / b, 0) / len(y)
print(np.column_stack([modes["Normal"], ridge, modes["Laplace"], lasso]).round(3))

# %% [markdown]
# Each point is the peak of a posterior. Here is the rest of it.
# %%
forest = az.plot_forest(draws, var_names=["w"], combined=True)
densities = az.plot_dist(draws["Laplace"], var_names=["w"], coords={"term": ["age", "s2", "bmi"]})
