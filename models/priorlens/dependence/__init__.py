"""Rows that are not independent: an intercept for each group, or AR(1) noise. Each has one parameter."""

from priorlens.dependence.base import Dependence
from priorlens.dependence.groups import Groups
from priorlens.dependence.serial import Serial
from priorlens.terms.encoding import Encoding

__all__ = ["Dependence", "Groups", "Serial", "dependence_of"]


def dependence_of(encoding: Encoding) -> type[Dependence] | None:
    return Groups if encoding.group else Serial if encoding.ordered else None
