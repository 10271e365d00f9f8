"""The posterior behind a Ridge or Lasso fit, and what the point estimate throws away.

Names load on first use, so importing priorlens loads no numerical library.

Example:
    The examples of every function and method go on from these lines.

    >>> import numpy as np
    >>> import priorlens
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(scaled=False, return_X_y=True, as_frame=True)
    >>> fit = priorlens.fit(X, y, prior="lasso")
    >>> fit.converged
    True
"""

import lazy_loader

# The public names are listed once, in __init__.pyi.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("priorlens")
    return _public(name)
