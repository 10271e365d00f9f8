"""The mode of a PyMC model, zeros included: `pm.find_MAP` on its `PositiveParts`, finished by Newton steps."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
from pymc.logprob import conditional_logp
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from priorlens.errors import InputError
from priorlens.mode.interpreted import INTERPRETED
from priorlens.mode.newton import Derivatives, finish_bounded, finish_smooth
from priorlens.mode.positive_parts import PositiveParts
from priorlens.numerics.arrays import Array, Vector

MAX_ITERATIONS = 3000
# With more unbounded variables than this, such as the intercepts of groups, no Hessian is stored.
MOST_DENSE = 300
# At the answer, the slope may be this much, where a unit step changes the log density by about a half.
SLOPE, ROUNDS = 1e-6, 4


class Guide(NamedTuple):
    """For a point whose units make the Hessian's diagonal about 1. `size` bounds the gradient at zero.

    If `only_laplace` priors hold them, at most `rank` Laplace values can be off their location. Without any such
    values, Newton steps are solved for in the units of `metric`.
    """

    start: Vector
    size: float
    rank: int
    only_laplace: bool = True
    metric: Vector | None = None


class Found(NamedTuple):
    """The mode, the point where `pm.find_MAP` stopped, and the work that each stage did."""

    mode: Vector
    stopped: Vector
    iterations: int
    newton_steps: int


def run_find_map(model: Any, start: Vector, **options: Any) -> tuple[Vector, int]:
    """`pm.find_MAP` on a model of one vector, "point". Gives where it stopped, and after how many iterations."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # Its report of success means little either way.
        warnings.filterwarnings("ignore", "The optimizer did not converge")
        result = pm.find_MAP(
            "L-BFGS-B",
            model=model,
            initvals={"point": start},
            jitter=False,
            return_inferencedata=True,
            progressbar=False,
            compile_kwargs={"mode": INTERPRETED},
            **options,
        )
    return result.posterior["point"].values.ravel(), int(result.optimizer_result.get("nit", 0))


def exact_mode(parts: PositiveParts, guide: Guide, derivatives: Derivatives | None = None) -> Found:
    free, derivatives = parts.smooth, derivatives or parts.derivatives()
    parted, iterations = run_find_map(
        parts.surrogate(),
        parts.parted(guide.start),
        bounds=[(None, None)] * free + [(0, None)] * (2 * parts.corners) if parts.corners else None,
        ftol=0,
        gtol=1e-12,
        maxiter=MAX_ITERATIONS,
        maxfun=2 * MAX_ITERATIONS,
    )
    stopped = parts.joined(parted)
    if not parts.corners:
        mode, steps = finish_smooth(derivatives, stopped, np.ones(free) if guide.metric is None else guide.metric)
        return Found(mode, stopped, iterations, steps)
    # A stalled run leaves far more non-zero terms than the rows can support. The finish readmits any that it needs.
    kept, most = stopped[free:].copy(), 2 * min(guide.rank, parts.corners)
    if guide.only_laplace:
        kept[np.argsort(-np.abs(kept))[most:]] = 0.0
    start, dense = parts.parted(np.append(stopped[:free], kept)), min(free, MOST_DENSE) + most + 1
    parted, steps = finish_bounded(derivatives, start, free, guide.size, dense)
    return Found(parts.joined(parted), stopped, iterations, steps)


def find_map(model: Any, fixed: Mapping[str, Any] | None = None) -> dict[str, Array]:
    """Find the mode of a PyMC model, with exact zeros for its Laplace variables.

    As in `pm.find_MAP`, no Jacobian is added for a transform, and where there are several modes it is the one that the
    model's initial point leads to.

    Args:
        model: A `pm.Model` whose density is smooth, but for any Laplace priors.
        fixed: Values at which to hold some free variables, by name.

    Returns:
        An array for each free variable and Deterministic, by name.

    Raises:
        InputError: For a Laplace variable with a free scale, for a density or Deterministic that is itself random, and
            if the optimality conditions do not hold at the end.

    Example:
        >>> import pymc as pm
        >>> with pm.Model() as model:
        ...     w = pm.Laplace("w", 0, 1, shape=2)
        ...     observed = pm.Normal("y", w, 1, observed=[3.0, 0.5])
        >>> priorlens.find_map(model)["w"].round(6).tolist()
        [2.0, 0.0]
    """
    if not isinstance(model, pm.Model):
        raise InputError(f"find_map takes a pm.Model, not a {type(model).__name__}.")
    _require_deterministic(model)
    initial = model.initial_point(random_seed=0)
    parts = PositiveParts(model, {name: value.shape for name, value in initial.items()}, fixed or {})
    point, derivatives, fault = parts.point_at(initial), parts.derivatives(), ""
    observed = sum(int(model.rvs_to_values[rv].size.eval(mode=INTERPRETED)) for rv in model.observed_RVs)
    with np.errstate(all="ignore"):
        if not np.isfinite(derivatives.gradient(parts.parted(point))).all():
            raise InputError(
                "The model's log density has no finite gradient at its initial point, with any fixed values."
            )
        point = _rescaled(parts, derivatives, point)
        for _ in range(ROUNDS):
            guide = Guide(point, 1.0 + float(np.abs(point).max()), observed or parts.corners)
            try:
                point = _rescaled(parts, derivatives, exact_mode(parts, guide, derivatives).mode)
            except ValueError:  # linear algebra refuses what is not finite
                fault = fault or "the log density ceased to be finite"
                break
            if not (fault := _fault(parts, derivatives, point)):
                return parts.named(point)
    raise InputError(
        f"No mode was found: {fault}. The density may have no peak, as when a scale can shrink to zero, or a corner "
        "that is not a Laplace variable's. Hold the variable with fixed=, or give it a firmer prior."
    )


def _require_deterministic(model: Any) -> None:
    """Given the variables' values, no term of the log density and no Deterministic may draw random numbers."""
    values = dict(zip(model.basic_RVs, model.replace_rvs_by_values(model.basic_RVs), strict=True))
    densities = conditional_logp(values, warn_rvs=False)  # model.logp would raise, and name no term
    graphs = {rv: densities[value] for rv, value in values.items()}
    derived = model.potentials + model.deterministics
    graphs.update(zip(derived, model.replace_rvs_by_values(derived), strict=True))
    for variable, graph in graphs.items():
        ops = _random_ops(graph)
        # A draw may be there for its shape alone, and rewriting removes those.
        if not ops or not _random_ops(rewrite_graph(graph, ("ShapeOpt", "canonicalize"), clone=True)):
            continue
        part = "The Deterministic" if variable in model.deterministics else "The log density of"
        if isinstance(ops[0], pm.data.MinibatchOp):
            cause = "it uses a pm.Minibatch. Give the model all the rows."
        else:
            cause = (
                f"it draws from {getattr(ops[0], 'name', ops[0])}, which is not a free variable of the model. "
                "Make it one, put numbers in its place, or leave this part out."
            )
        raise InputError(f'{part} "{variable.name}" is random, so find_map would have no one answer: {cause}')


def _random_ops(graph: Any) -> list[Any]:
    """The operations in it that take a random generator."""
    nodes = [each.owner for each in ancestors([graph]) if each.owner is not None]
    return [node.op for node in nodes if any(isinstance(each.type, RandomType) for each in node.inputs)]


def _curvatures(parts: PositiveParts, derivatives: Derivatives, point: Vector) -> Vector:
    """The size of the Hessian's diagonal. For many variables, that of its rows, from random signs."""
    parted, size = parts.parted(point), len(point)
    probes = np.eye(size) if size <= MOST_DENSE else np.random.default_rng(0).choice([-1.0, 1.0], (40, size))
    products = np.array([derivatives.hessian_times(parted, np.pad(v, (0, parts.corners)))[:size] for v in probes])
    return np.asarray(np.abs(products.diagonal()) if size <= MOST_DENSE else np.sqrt(np.mean(products**2, axis=0)))


def _rescaled(parts: PositiveParts, derivatives: Derivatives, point: Vector) -> Vector:
    """The same point, once the units suit it."""
    curvatures = _curvatures(parts, derivatives, point)
    factors = np.sqrt(np.where(np.isfinite(curvatures) & (curvatures > 0), curvatures, 1.0))
    parts.units.set_value(parts.units.get_value() * factors)
    return np.asarray(point * factors)


def _fault(parts: PositiveParts, derivatives: Derivatives, point: Vector) -> str:
    """Why this is no mode, or ""."""
    parted, size = parts.parted(point), len(point)
    gradient = derivatives.gradient(parted)
    moves = (parted != 0) | (np.arange(len(parted)) < parts.smooth)
    slopes = np.nan_to_num(np.where(moves, np.abs(gradient), -gradient), nan=np.inf)
    places = np.append(np.arange(size), np.arange(parts.smooth, size))
    if slopes.max() > SLOPE:
        return f'the log density still rises along "{parts.owner(places[slopes.argmax()])}"'
    if not 0 < len(moving := np.flatnonzero(moves)) <= MOST_DENSE:
        return ""
    columns = (derivatives.hessian_times(parted, (np.arange(len(parted)) == k).astype(float)) for k in moving)
    hessian = np.array([column[moving] for column in columns])
    curvatures, directions = np.linalg.eigh(hessian)
    if not curvatures[0] > -SLOPE:
        return f'the search stopped at a saddle in "{parts.owner(places[moving[np.abs(directions[:, 0]).argmax()]])}"'
    # Where the density only levels off, the slope is tiny and yet each Newton step is as long as the last.
    parted[moving] -= np.linalg.lstsq(hessian, gradient[moving], rcond=1e-10)[0]
    here, there = parts.named(point), parts.named(parts.joined(parted))
    flat = {parts.owner(places[k]) for k in moving[hessian.diagonal() == 0] if k < parts.smooth}
    for name in (rv.name for rv in parts.order):
        if name in flat or np.abs(there[name] - here[name]).max() > 1e-5 * (np.abs(here[name]).max() + 1e-3):
            return f'the log density levels off along "{name}"'
    return ""
