"""The running example: noisy points on sin(2πx)."""

import numpy as np

NOISE = 0.3
GRID = np.linspace(0, 1, 200)


def truth(x: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * np.ravel(x))


def sample(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced x, so that only the noise differs from one data set to the next."""
    x = np.linspace(0, 1, n)
    return x, truth(x) + NOISE * rng.normal(size=n)


def powers(x: np.ndarray, degree: int) -> np.ndarray:
    """1, x, x², and so on."""
    return np.ravel(x)[:, None] ** np.arange(degree + 1)


def expected_error(curves: np.ndarray) -> np.ndarray:
    """The mean squared error at a new point, of each curve along GRID."""
    return np.asarray(np.mean((curves - truth(GRID)) ** 2, axis=-1) + NOISE**2)
