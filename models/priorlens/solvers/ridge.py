"""Ridge regression and least squares in closed form."""

import numpy as np

from priorlens.numerics.arrays import Matrix, Vector
from priorlens.numerics.problem import ThinSVD


def ridge_path(svd: ThinSVD, b: Vector, l2: Vector) -> Matrix:
    """Minimise ‖b - Aw‖² + l2 ‖w‖² for each l2, given A = U diag(s) Vᵀ, tall or wide.

    At l2 = 0 this is the shortest least-squares solution.
    """
    # Forming AᵀA would square the condition number.
    shrinkage = svd.s / (svd.s**2 + l2[:, None])
    return np.asarray((shrinkage * (svd.u.T @ b)) @ svd.vt)
