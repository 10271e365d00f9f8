"""A PyMC model with each Laplace variable as its location, plus one positive part, less another.

That turns the corner of the density into a bound, on which an optimiser can come to rest.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from priorlens.errors import InputError
from priorlens.mode.interpreted import INTERPRETED
from priorlens.mode.newton import Derivatives
from priorlens.numerics.arrays import Array, Vector
from priorlens.wording import suggestion


def is_laplace(variable: Any) -> bool:
    return isinstance(variable.owner.op, pm.Laplace.rv_type)


class PositiveParts:
    """A point has the `smooth` variables' values, transformed, and then each Laplace value less its location.

    Each is multiplied by its `units`. A parted point has the positive and then the negative parts of the latter.
    """

    def __init__(self, model: Any, shapes: Mapping[str, tuple[int, ...]], fixed: Mapping[str, Any]) -> None:
        """`shapes` are by the names of the value variables."""
        self.model, self._held = model, _held(model, shapes, fixed)
        free = [rv for rv in model.free_RVs if rv.name not in fixed]
        _require_smooth(model, free)
        self.order = sorted(free, key=is_laplace)
        self._shapes = [shapes[model.rvs_to_values[rv].name] for rv in self.order]
        self.sizes = [int(np.prod(shape)) for shape in self._shapes]
        self.smooth = sum(size for rv, size in zip(self.order, self.sizes, strict=True) if not is_laplace(rv))
        self.corners = sum(self.sizes) - self.smooth
        self.units = pytensor.shared(np.ones(sum(self.sizes)), shape=(sum(self.sizes),))
        self._parted = pt.tensor("parted", shape=(self.smooth + 2 * self.corners,), dtype="float64")
        self._values, penalty = self._substitutes()
        rest = [rv for rv in model.basic_RVs if not (is_laplace(rv) and rv in free)] + model.potentials
        # As written, a sure row's log density is log(1 - 1). PyMC's own rewrites make it stable.
        logp = rewrite_pregrad(model.logp(vars=rest, jacobian=False)) if rest else pt.constant(0.0)
        self._loss = penalty - graph_replace(logp, self._values, strict=False)

    def _substitutes(self) -> tuple[dict[Any, Any], Any]:
        """For each value variable, its expression in the parted point; and the Laplace variables' penalty."""
        model, size = self.model, self.smooth + self.corners
        up = self._parted[:size] / self.units
        down = self._parted[size:] / self.units[self.smooth :]
        values, penalty = dict(self._held), pt.constant(0.0)
        spans = pairwise(np.cumsum([0, *self.sizes]).tolist())
        for rv, shape, (start, stop) in zip(self.order, self._shapes, spans, strict=True):
            value, piece = model.rvs_to_values[rv], up[start:stop].reshape(shape)
            if is_laplace(rv):
                given = model.replace_rvs_by_values(list(rv.owner.op.dist_params(rv.owner)))
                location, scale = graph_replace(given, values, strict=False)
                negative = down[start - self.smooth : stop - self.smooth].reshape(shape)
                penalty += pt.sum((piece + negative) / pt.switch(scale > 0, scale, np.nan))
                piece = location + (piece - negative)
            values[value] = pt.specify_shape(piece, shape).astype(value.dtype)
        return values, penalty

    def point_at(self, values: Mapping[str, Array]) -> Vector:
        """From values by the names of the value variables, while the units are 1."""
        given = {each: pt.constant(values[each.name], dtype=each.dtype) for each in self.model.value_vars}
        pieces = []
        for rv in self.order:
            pieces.append(values[self.model.rvs_to_values[rv].name])
            if is_laplace(rv):
                (location,) = self.model.replace_rvs_by_values([rv.owner.op.dist_params(rv.owner)[0]])
                pieces[-1] = pieces[-1] - graph_replace(location, given, strict=False).eval(mode=INTERPRETED)
        return np.concatenate([np.ravel(each) for each in pieces], dtype=float)

    def parted(self, point: Vector) -> Vector:
        offsets = point[self.smooth :]
        return np.concatenate([point[: self.smooth], np.maximum(offsets, 0.0), np.maximum(-offsets, 0.0)])

    def joined(self, parted: Vector) -> Vector:
        size = self.smooth + self.corners
        return np.append(parted[: self.smooth], parted[self.smooth : size] - parted[size:])

    def owner(self, index: int) -> str:
        """The name of the variable at this place in a point."""
        return str(self.order[int(np.searchsorted(np.cumsum(self.sizes), index, side="right"))].name)

    def surrogate(self) -> Any:
        """The model of one variable, the parted point, whose bounds the optimiser must be given."""
        with pm.Model(model=None) as model:
            parted = pm.Flat("point", shape=self._parted.type.shape)
            pm.Potential("density", -graph_replace(self._loss, {self._parted: parted}, strict=False))
        return model

    def unsplit(self) -> Any:
        """The model of the point itself. It has the original's density, corners and all."""
        with pm.Model(model=None) as model:
            point = pm.Flat("point", shape=self.smooth + self.corners)
            offsets = point[self.smooth :]
            halves = [(abs(offsets) + offsets) / 2, (abs(offsets) - offsets) / 2]
            parted = pt.specify_shape(pt.concatenate([point[: self.smooth], *halves]), self._parted.type.shape)
            pm.Potential("density", -graph_replace(self._loss, {self._parted: parted}, strict=False))
        return model

    def derivatives(self) -> Derivatives:
        """Of the negative log density, in the parted point."""
        point, direction = self._parted, pt.dvector("direction")
        gradient = pt.grad(self._loss, point, disconnected_inputs="ignore")
        product = pt.grad(pt.dot(gradient, direction), point, disconnected_inputs="ignore")
        return Derivatives(
            pytensor.function([point], gradient, mode=INTERPRETED, on_unused_input="ignore"),
            pytensor.function([point, direction], product, mode=INTERPRETED, on_unused_input="ignore"),
        )

    def named(self, point: Vector) -> dict[str, Array]:
        """The model's variables and Deterministics, untransformed."""
        variables = self.model.free_RVs + self.model.deterministics
        outputs = graph_replace(self.model.replace_rvs_by_values(variables), self._values, strict=False)
        found = pytensor.function([self._parted], outputs, mode=INTERPRETED, on_unused_input="ignore")
        return {each.name: np.array(value) for each, value in zip(variables, found(self.parted(point)), strict=True)}


def _held(model: Any, shapes: Mapping[str, tuple[int, ...]], fixed: Mapping[str, Any]) -> dict[Any, Any]:
    """For the value variable of each fixed variable, the constant that takes its place."""
    free, held = {rv.name: rv for rv in model.free_RVs}, dict[Any, Any]()
    for name, given in fixed.items():
        if name not in free:
            raise InputError(f'"{name}" is not a free variable of the model. {suggestion(str(name), list(free))}')
        rv = free[name]
        value, transform = model.rvs_to_values[rv], model.rvs_to_transforms[rv]
        template = pt.zeros(shapes[value.name])
        if transform is not None:
            template = transform.backward(template, *rv.owner.inputs)
        shape = _evaluated(model, template, held, name).shape
        try:
            numbers = np.broadcast_to(np.asarray(given, dtype=float), shape)
        except (TypeError, ValueError) as error:
            raise InputError(f'"{name}" must be fixed at numbers of shape {shape}.') from error
        with np.errstate(all="ignore"):
            constant = back = pt.constant(numbers.astype(rv.dtype))
            if transform is not None:  # which may be infinite, at the edge of the support
                constant = pt.constant(_evaluated(model, transform.forward(back, *rv.owner.inputs), held, name))
                back = transform.backward(constant, *rv.owner.inputs)
            if not np.allclose(
                _evaluated(model, back, held, name), numbers, atol=1e-12 * np.abs(numbers).max(initial=0.0)
            ):
                raise InputError(f'"{name}" cannot take the value {given!r}.')
        held[value] = pt.constant(constant.data.astype(value.dtype))
    return held


def _evaluated(model: Any, graph: Any, held: Mapping[Any, Any], name: str) -> Array:
    graph = graph_replace(model.replace_rvs_by_values([graph])[0], dict(held), strict=False)
    if any(each in model.value_vars for each in ancestors([graph])):
        raise InputError(f'"{name}" cannot be fixed while the variables that bound it are free.')
    return np.asarray(graph.eval(mode=INTERPRETED))


def _require_smooth(model: Any, free: list[Any]) -> None:
    def moved_by(parameter: Any) -> list[str]:
        return [each.name for each in ancestors([parameter], blockers=model.basic_RVs) if each in free]

    if not free:
        raise InputError("The model has no free variable to find the mode of.")
    for rv in model.basic_RVs:
        if rv in free and not rv.dtype.startswith("float"):
            raise InputError(f'"{rv.name}" is discrete. Give it a value: fixed={{"{rv.name}": ...}}.')
        if not is_laplace(rv):
            continue
        location, scale = rv.owner.op.dist_params(rv.owner)
        if rv not in free and moved_by(location):
            raise InputError(f'"{rv.name}" is a Laplace likelihood, and find_map needs a smooth one.')
        if rv in free and model.rvs_to_transforms[rv] is not None:
            raise InputError(f'"{rv.name}" is a Laplace variable with a transform, which find_map does not take.')
        if rv in free and (names := moved_by(scale)):
            raise InputError(
                f'The scale of the Laplace variable "{rv.name}" depends on "{names[0]}", which is free. The density '
                f'then peaks where that scale and all of "{rv.name}" vanish. Give it a value: '
                f'fixed={{"{names[0]}": ...}}.'
            )
