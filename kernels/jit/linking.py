"""Joins a kernel's callees into one module, and inlines them."""

from typing import Any

from llvmlite.binding import Linkage, create_new_module_pass_manager
from numba.core.codegen import JITCodeLibrary


class Callee(JITCodeLibrary):
    """One function, neither optimized nor linked. The kernel that calls it does both."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.callees: list[Any] = []

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        self._final_module = module

    def finalize(self) -> None:
        self._finalized = True


def _callees_first(libraries: list[Any], listed: dict[Any, None]) -> dict[Any, None]:
    for library in libraries:
        if library not in listed:
            _callees_first(getattr(library, "callees", []), listed)
            listed[library] = None
    return listed


def _joined(modules: list[Any]) -> Any:
    """By halves, as a link takes time in proportion to what it is added to."""
    if len(modules) == 1:
        return modules[0].clone()
    whole = _joined(modules[: len(modules) // 2])
    whole.link_in(_joined(modules[len(modules) // 2 :]))
    return whole


def _defined(module: Any) -> list[Any]:
    return [function for function in module.functions if not function.is_declaration]


def flatten(module: Any, libraries: list[Any], codegen: Any) -> None:
    """Give a module all that it calls in these libraries, inlined where that is asked for."""
    own = {function.name for function in _defined(module) if function.linkage == Linkage.external}
    libraries = [*_callees_first(libraries, {})]
    if callees := [each._final_module for each in libraries if isinstance(each, Callee)]:
        module.link_in(_joined(callees))
    for library in libraries:
        if not isinstance(library, Callee):  # Numba's, which are linked only once referred to
            module.link_in(library._get_module_for_linking(), preserve=True)
    for function in _defined(module):
        if function.name not in own:
            function.linkage = Linkage.internal
    # The usual passes carry constants between functions first, before inlining has shown them.
    passes = create_new_module_pass_manager()
    passes.add_always_inliner_pass()
    passes.add_sroa_pass()
    passes.add_instruction_combine_pass()
    passes.run(module, codegen._module_pass_manager()[1])


class Whole(JITCodeLibrary):
    """A kernel, which LLVM optimizes once, with all its callees."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        flatten(self._final_module, self._linking_libraries, self._codegen)
        self._linking_libraries.clear()
        super().finalize()

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
