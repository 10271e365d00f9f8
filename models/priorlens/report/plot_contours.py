"""The contours of the likelihood and of a penalty in the plane of two coefficients."""

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.problem import Penalty


def ellipse(curvature: Matrix, slope: Vector, mode: Vector, points: int, further: float = 0.0) -> Matrix:
    """The likelihood's contour through the mode, or `further` out by a share of its radius. Points crowd there."""
    # Twin columns have no ellipse, only parallel lines: a very long ellipse draws the same.
    values, rotation = np.linalg.eigh(curvature)
    roots = np.sqrt(np.maximum(values, 1e-7 * values[-1]))
    offset = rotation.T @ slope / roots
    angle = np.arctan2(offset[1], offset[0]) + np.pi * np.linspace(-1, 1, points) * np.abs(np.linspace(-1, 1, points))
    ring = (1 + further) * np.linalg.norm(offset) * np.column_stack([np.cos(angle), np.sin(angle)])
    return np.asarray(mode + (ring - offset) / roots @ rotation.T)


def ball(penalty: Penalty, height: float, points: int) -> Matrix:
    """The contour on which the penalty is `height`. With 4k + 1 points, a diamond's corners are among them."""
    angle = np.linspace(0, 2 * np.pi, points)
    directions = np.column_stack([np.cos(angle), np.sin(angle)])
    slope = penalty.l1 * np.abs(directions).sum(axis=1)
    radius = 2 * height / (slope + np.sqrt(slope**2 + 2 * penalty.l2 * height)) if height else np.zeros(points)
    return np.asarray(directions * radius[:, None])
