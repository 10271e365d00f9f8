"""The tables that everything is timed on. All are standardised, so that every peer solves the same problem."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import PolynomialFeatures, scale

type Table = tuple[np.ndarray, np.ndarray]


class Shape(NamedTuple):
    """Columns are independent ("weak"), correlated 0.8 with their neighbours ("chained") or 0.5 with all ("shared").

    A sparse truth has ten terms, or a third of them if that is fewer. The terms explain two thirds of y's variance.
    """

    rows: int
    terms: int
    correlation: str = "chained"
    truth: str = "sparse"

    def __str__(self) -> str:
        return f"{self.rows:,} × {self.terms:,}, {self.correlation}, {self.truth}"

    def columns_and_eta(self, rng: np.random.Generator) -> Table:
        x = rng.standard_normal((self.rows, self.terms))
        if self.correlation == "chained":
            x[:, 0] /= 0.6
            x = lfilter([0.6], [1, -0.8], x, axis=1)
        elif self.correlation == "shared":
            x += rng.standard_normal((self.rows, 1))
        w = rng.standard_normal(self.terms)
        if self.truth == "sparse":
            count, w = min(10, self.terms // 3), np.zeros(self.terms)
            w[:: self.terms // count][:count] = np.resize([1.0, -0.7], count)
        x = np.ascontiguousarray(scale(x))
        return x, scale(x @ w)

    def table(self, likelihood: str = "normal", seed: int = 0) -> Table:
        rng = np.random.default_rng([seed, self.rows, self.terms])
        x, eta = self.columns_and_eta(rng)
        match likelihood:
            case "logistic":
                return x, (rng.random(self.rows) < expit(2 * eta)).astype(int)
            case "poisson":
                return x, rng.poisson(np.exp(1 + eta / 2))
            case "negative-binomial":
                return x, rng.poisson(np.exp(1 + eta / 2) * rng.gamma(2, 0.5, self.rows))
            case "student-t":
                return x, 2**0.5 * eta + rng.standard_t(3, self.rows)
        y = 2**0.5 * eta + rng.standard_normal(self.rows)
        return x, np.exp(y / 2) if likelihood == "log-normal" else y


class Real(NamedTuple):
    """One of scikit-learn's tables, or a `file` in the folder that PRIORLENS_REFERENCE_DATA names."""

    name: str
    file: str = ""
    target: str = ""

    def __str__(self) -> str:
        return "{}, {:,} × {:,}".format(self.name, *self.table()[0].shape)

    def frame(self) -> pd.DataFrame:
        return pd.read_csv(Path(os.environ["PRIORLENS_REFERENCE_DATA"], self.file)).dropna()

    def table(self, likelihood: str = "") -> Table:
        if self.file:
            frame = self.frame()
            y, x = frame.pop(self.target).to_numpy(), pd.get_dummies(frame, drop_first=True).to_numpy(float)
        else:
            x, y = (load_breast_cancer if self.name == "breast cancer" else load_diabetes)(return_X_y=True)
        if self.name == "diabetes with interactions":
            x = np.delete(
                PolynomialFeatures(include_bias=False).fit_transform(scale(x)), 20, axis=1
            )  # sex² repeats sex
        return np.ascontiguousarray(scale(x)), y


def available(*tables: Shape | Real) -> list[Shape | Real]:
    has_files = bool(os.environ.get("PRIORLENS_REFERENCE_DATA"))
    return [each for each in tables if has_files or not getattr(each, "file", "")]


DIABETES, INTERACTIONS = Real("diabetes"), Real("diabetes with interactions")
RIBOFLAVIN = Real("riboflavin", "wide/riboflavin.csv", "log_riboflavin")
HEART, CANCER = Real("heart disease", "likelihoods/saheart.csv", "chd"), Real("breast cancer")

GRID = available(
    Shape(50, 10, "weak"),
    Shape(60, 1500, "shared"),
    Shape(100, 100, "chained", "dense"),
    Shape(150, 5000),
    Shape(250, 600, "weak"),
    Shape(300, 300, "weak"),
    Shape(400, 800, "chained", "dense"),
    Shape(1200, 350, "shared", "dense"),
    Shape(1500, 500),
    Shape(6000, 150, "weak", "dense"),
    Shape(20_000, 100),
    Shape(100_000, 30, "shared"),
    DIABETES,
    INTERACTIONS,
    Real("gasoline", "wide/gasoline.csv", "octane"),
    RIBOFLAVIN,
)
TWO_CLASSES = available(
    Shape(100, 20, "weak"),
    Shape(100, 1000, "chained"),
    Shape(300, 300, "weak"),
    Shape(1200, 200, "shared", "dense"),
    Shape(10_000, 60),
    Shape(100_000, 20, "weak", "dense"),
    HEART,
    CANCER,
    Real("leukemia", "wide/leukemia.csv", "aml"),
)
# Never tune on these. If one has guided a change, replace it.
FRESH = [
    Shape(80, 40, "shared", "dense"),
    Shape(90, 2200, "weak", "dense"),
    Shape(200, 900),
    Shape(550, 520, "chained", "dense"),
    Shape(700, 1800),
    Shape(2500, 900, "weak"),
    Shape(4000, 260, "chained", "dense"),
    Shape(45_000, 170, "weak"),
]
FRESH_WIDE = Shape(120, 3200)
if os.environ.get("PRIORLENS_BENCHMARK_QUICK"):
    GRID, TWO_CLASSES = [GRID[k] for k in (0, 1, 4, 5, 8, 10, 12)], [TWO_CLASSES[k] for k in (0, 3, 4)]


def model_sets() -> dict[str, tuple[np.ndarray, np.ndarray, dict[str, Any]]]:
    """For each of the other likelihoods and kinds of dependence, a small table and a tall one, with keywords."""
    rng, sets = np.random.default_rng(1), {}
    if folder := os.environ.get("PRIORLENS_REFERENCE_DATA"):
        for likelihood, name, target in (
            ("student-t", "stackloss", "stack.loss"),
            ("poisson", "quine", "Days"),
            ("negative-binomial", "quine", "Days"),
            ("normal", "sleepstudy", "Reaction"),
        ):
            table = pd.read_csv(Path(folder, "likelihoods", f"{name}.csv"))
            y, subject = table.pop(target).to_numpy(), table.pop("Subject") if "Subject" in table else None
            x, group = (
                pd.get_dummies(table, drop_first=True).to_numpy(float),
                {} if subject is None else {"group": pd.factorize(subject)[0]},
            )
            sets[f"{'group' if group else likelihood}: {name}, {len(x)} × {x.shape[1]}"] = (
                x,
                y,
                {"likelihood": likelihood, **group},
            )
    for likelihood in ("log-normal", "student-t"):
        sets[f"{likelihood}: diabetes, 442 × 10"] = *DIABETES.table(), {"likelihood": likelihood}
    x, _ = Shape(10_000, 60).table()
    eta, noise = 1 + x[:, ::6] @ np.resize([0.3, -0.15], 10), rng.standard_normal(10_000)
    group = rng.permutation(10_000) % 500
    shifted = eta + rng.normal(0, 0.5, 500)[group]
    for name, y, keywords in (
        ("log-normal", np.exp(eta + noise), {"likelihood": "log-normal"}),
        ("student-t", eta + rng.standard_t(3, 10_000), {"likelihood": "student-t"}),
        ("poisson", rng.poisson(np.exp(eta)), {"likelihood": "poisson"}),
        (
            "negative-binomial",
            rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, 10_000)),
            {"likelihood": "negative-binomial"},
        ),
        ("group, 500 levels", shifted + noise, {"likelihood": "normal", "group": group}),
        ("poisson with group, 500 levels", rng.poisson(np.exp(shifted)), {"likelihood": "poisson", "group": group}),
        ("ordered", eta + lfilter([1], [1, -0.8], noise), {"likelihood": "normal", "ordered": True}),
    ):
        sets[f"{name}: 10,000 × 60"] = x, y, keywords
    return {name: (np.ascontiguousarray(scale(x)), y, keywords) for name, (x, y, keywords) in sets.items()}
