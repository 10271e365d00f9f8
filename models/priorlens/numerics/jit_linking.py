"""Machine code only for the functions that Python calls, which makes compiling about 1.5 times as fast.

numba copies a function into each of its callers, and at every level optimises the whole and generates its machine code.
Here a call from compiled code goes to a twin of the function, which stops at LLVM's intermediate form.
"""

from typing import Any

import llvmlite.binding
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        """Left to the outermost caller, unless there are loops to vectorise: that is best done before inlining."""
        if self.has_loops:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        """Callers get the whole module. The engine gets only the variables in which numba stores environments."""
        self._finalized = True
        variables = self._get_module_for_linking().global_variables
        stub = "\n".join(str(each) for each in variables if each.name.startswith("_ZN08NumbaEnv"))
        self._final_module = llvmlite.binding.parse_assembly(stub)
        super()._finalize_final_module()


class _Pipeline(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _Library(target.codegen(), "linked"), *others)
        self.state.library.has_loops = bool(self.state.flags.fastmath)


class _Twin(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, given: Any, named: Any) -> Any:
        """numba would compile it again, with all that it calls, for each constant that a caller passes."""
        return super().get_call_template(tuple(map(numba.types.unliteral, given)), named)


class _Entry(CPUDispatcher):  # type: ignore[misc]
    @property
    def _numba_type_(self) -> Any:
        return self.twin._numba_type_


def link_calls_of(dispatcher: Any, options: dict[str, Any]) -> None:
    """From now on, compiled code that calls this `dispatcher` gets its twin, compiled with these `options`."""
    options = options | {"nopython": True, "no_cpython_wrapper": True}
    dispatcher.twin = _Twin(dispatcher.py_func, targetoptions=options, pipeline_class=_Pipeline)
    dispatcher.__class__ = _Entry
