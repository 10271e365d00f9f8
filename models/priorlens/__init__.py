"""The posterior behind a Ridge or Lasso fit, and what the point estimate throws away.

    fit = priorlens.fit(X, y, prior="lasso")
    fit.summary()
    fit.report("report.html")

Names load on first use, so importing priorlens loads no numerical library.
"""

import lazy_loader

# The public names are listed once, in __init__.pyi.
_public, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    if name == "__version__":
        from importlib.metadata import version

        return version("priorlens")
    return _public(name)
