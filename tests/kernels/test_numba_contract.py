"""Each private part of Numba and Numba-CUDA that kernels/jit leans on, and how it is called.

After an upgrade, a failure here names what moved and which file must follow.
"""

import inspect
import pkgutil
import re
from pathlib import Path

import numba
import pytest

pytestmark = pytest.mark.compiled
JIT = Path(__file__).parents[2] / "kernels/jit"
LIBRARY = "numba.core.codegen:JITCodeLibrary"

# The file that uses it, the part, and its parameters if it is called or overridden.
CPU = [
    ("linking.py", LIBRARY, "codegen name"),
    ("linking.py", f"{LIBRARY}._optimize_functions", "self ll_module"),
    ("linking.py", f"{LIBRARY}._optimize_final_module", "self"),
    ("linking.py", f"{LIBRARY}._get_module_for_linking", "self"),
    ("linking.py", f"{LIBRARY}.add_llvm_module", "self ll_module"),
    ("linking.py", f"{LIBRARY}.add_linking_library", "self library"),
    ("linking.py", f"{LIBRARY}.finalize", "self"),
    ("linking.py", f"{LIBRARY}.enable_object_caching", "self"),
    ("linking.py", "numba.core.codegen:JITCPUCodegen._module_pass_manager", "self kwargs"),
    ("cpu.py", "numba.core.compiler:Compiler", "typingctx targetctx library args"),
    ("cpu.py", "numba.core.compiler:Compiler.compile_extra", "self func"),
    (
        "translation.py",
        "numba.core.compiler:CompilerBase",
        "typingctx targetctx library args return_type flags locals",
    ),
    ("translation.py", "numba.core.lowering:Lower._find_singly_assigned_variable", "self"),
    ("translation.py", "numba.core.typed_passes:NativeLowering.lowering_class", None),
    ("translation.py", "numba.core.analysis:compute_use_defs", "blocks"),
    ("translation.py", "numba.core.utils:OPERATORS_TO_BUILTINS", None),
    ("translation.py", "numba.core.analysis:must_use_alloca", "blocks"),
    ("translation.py", "numba.core.codegen:JITCPUCodegen.magic_tuple", "self"),
    *(
        ("translation.py", f"numba.core.compiler:Flags.{flag}", None)
        for flag in (
            *("no_compile", "no_cpython_wrapper", "no_cfunc_wrapper"),
            *("nrt", "error_model", "forceinline"),
        )
    ),
    ("cpu.py", "numba.core.cpu:CPUTargetOptions._nrt", None),
    ("cpu.py", "numba.core.registry:cpu_target.target_context.add_linking_libs", "libs"),
    ("translation.py", "numba.core.registry:cpu_target.typing_context", None),
    (
        "cpu.py",
        "numba.core.base:BaseContext.call_internal_no_propagate",
        "self builder fndesc sig args",
    ),
    ("cpu.py", "numba.core.imputils:lower_builtin", "func argtys"),
    ("cpu.py", "numba.core.typing.templates:infer_global", "val typ"),
    ("cpu.py", "numba.core.typing.templates:AbstractTemplate", None),
    ("cache.py", "numba.core.serialize:dumps", "obj"),
    ("cache.py", "numba.core.caching:FunctionCache.cache_path", None),
    ("cache.py", "numba.core.caching:Cache.load_overload", "self sig target_context"),
    ("cache.py", "numba.core.caching:Cache.save_overload", "self sig data"),
    ("cache.py", "numba.core.caching:IndexDataCacheFile.load", "self key"),
    ("cache.py", "numba.core.caching:IndexDataCacheFile.save", "self key data"),
    ("pointers.py", "numba.core.base:BaseContext.make_array", "self typ"),
    ("pointers.py", "numba.core.base:BaseContext.make_tuple", "self builder typ values"),
    ("pointers.py", "numba.core.cgutils:unpack_tuple", "builder tup"),
    ("pointers.py", "numba.core.types:NamedTuple.__init__", "self types cls"),
    ("pointers.py", "numba.extending:models.TupleModel.get_argument_type", "self"),
    ("pointers.py", "numba.extending:models.TupleModel.as_argument", "self builder value"),
    ("pointers.py", "numba.extending:models.TupleModel.from_argument", "self builder value"),
    ("hints.py", "numba.core.base:BaseContext.get_constant", "self ty val"),
    ("instructions.py", "numba.core.base:BaseContext.get_value_type", "self ty"),
    ("instructions.py", "numba.core.cgutils:get_or_insert_function", "module fnty name"),
    ("instructions.py", "numba.core.cgutils:voidptr_t", None),
    ("instructions.py", "numba.core.cgutils:true_bit", None),
]
# Set while Numba works, so they are looked for in the source.
LOWERING = ["self._singly_assigned_vars = ", "self._blk_local_varmap[name] = value"]
# The emulator replaces some of these, so they are too.
CUDA = [
    ("numba.cuda.cudadrv.driver", r"def _to_core_stream\(stream\)"),
    ("numba.cuda.dispatcher", r"def launch\(self, args, griddim, blockdim, stream\b.*, sharedmem"),
    ("numba.cuda.dispatcher", r"self\._prepare_args\(t, v, stream, retr, kernelargs\)"),
    ("numba.cuda.dispatcher", r"self\._cache = CUDACache\("),
    ("numba.cuda.dispatcher", r"self\._cache\.load_overload\(sig, "),
    ("numba.cuda.core.caching", r"self\._impl\.filename_base"),
    ("numba.cuda.core.caching", r"self\._cache_file\.load\(key\)"),
    ("numba.cuda.core.caching", r"self\._cache_file\.save\(key, data\)"),
]
# Attributes that exist only on objects, and a way to get at one.
OBJECTS = {
    "library": ("_codegen", "_final_module", "_finalized", "_linking_libraries"),
    "codegen": ("_data_layout",),
    "dispatcher": (
        "_cache",
        "_cache._cache_file",
        "_cache._impl.filename_base",
        "_cache.cache_path",
    ),
}


def advice(part, file):
    return f"Numba {numba.__version__} has changed {part}. Adapt kernels/jit/{file} to it."


@pytest.mark.parametrize(("file", "part", "parameters"), CPU, ids=[part for _, part, _ in CPU])
def test_numba(file, part, parameters):
    try:
        found = pkgutil.resolve_name(part)
    except (ImportError, AttributeError):
        pytest.fail(advice(part, file))
    if parameters:
        wanted = parameters.split()
        assert list(inspect.signature(found).parameters)[: len(wanted)] == wanted, advice(
            part, file
        )


@pytest.mark.parametrize(
    ("owner", "path"), [(owner, path) for owner, paths in OBJECTS.items() for path in paths]
)
def test_numbas_objects(owner, path):
    from numba.core.registry import cpu_target

    codegen = cpu_target.target_context.codegen()
    dispatcher = numba.njit(advice, cache=True)
    found = {"library": codegen.create_library(""), "codegen": codegen, "dispatcher": dispatcher}
    found, file = found[owner], "cache.py" if owner == "dispatcher" else "linking.py"
    for name in path.split("."):
        assert hasattr(found, name), advice(f"a {owner}'s {path}", file)
        found = getattr(found, name)


@pytest.mark.parametrize("line", LOWERING)
def test_numbas_lowering(line):
    source = inspect.getsource(pkgutil.resolve_name("numba.core.lowering:Lower"))
    assert line in source, advice(line, "translation.py")


@pytest.mark.cuda
@pytest.mark.parametrize(("module", "pattern"), CUDA)
def test_numba_cuda(module, pattern):
    source = inspect.getsource(pkgutil.resolve_name(module))
    assert re.search(pattern, source), f"{module} lacks {pattern}. Adapt kernels/jit to it."


def test_every_private_name_is_listed_here():
    listed = set(re.findall(r"\w+", Path(__file__).read_text()))
    for path in JIT.glob("*.py"):
        source = path.read_text()
        ours = set(re.findall(r"self\.(_\w+)(?:, self\._\w+)? = (?!True)|def (_\w+)", source))
        ours = {name for pair in ours for name in pair} | {"_stamp"}
        ours |= {"_make", "_fields"}  # Python's own, of named tuples
        assert set(re.findall(r"\.(_[a-z]\w*)", source)) - ours <= listed, path.name
