"""Running PyTensor graphs without compiling them.

Most are a few matrix products, which NumPy runs in less time than compiling them would take.
"""

from typing import Any

import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph.rewriting.basic import in2out, node_rewriter


@node_rewriter([pt.softplus, pt.second])  # type: ignore[untyped-decorator]
def _by_numpy(graph: Any, node: Any) -> list[Any]:
    """These two have no NumPy function, so PyTensor would call Python for each element."""
    x = node.inputs[-1]
    if len(node.inputs) == 1:
        return [pt.maximum(x, 0) + pt.log1p(pt.exp(-pt.abs(x)))]
    return [pt.switch(node.inputs[0], x, x)]


INTERPRETED = Mode(linker="py", optimizer="merge").register((in2out(_by_numpy), 1.0))
