"""From LLVM assembly to a function in this process, by way of a cache on disk."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

import llvmlite
from llvmlite import binding as llvm
from platformdirs import user_cache_path

from dclk_runtime.backends.sealed_files import digest, hash_of_sources, read_sealed, write_sealed

ENTRY = "dclk_kernel"

_BACKENDS = Path(__file__).parent.parent
_engines: list[llvm.ExecutionEngine] = []  # they own the code


def function_address(name: str, source: Path, write: Callable[[], str]) -> int:
    """The address of `ENTRY` in the assembly that `write` gives. `source` is the kernel's file."""
    # The file's name does not depend on the sources, so that new code replaces old.
    file = f"{digest(repr((name, str(source), processor())))}.kernel"
    origin = repr((name, processor(), llvmlite.__version__, _sources(source)))
    paths = [folder / file for folder in _folders()]
    code = next(filter(None, (read_sealed(path, origin) for path in paths)), None)
    if code is None:
        code = compile_object(write(), *processor())
        any(write_sealed(path, origin, code) for path in paths)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(*processor()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return int(engine.get_function_address(ENTRY))


def compile_object(assembly: str, triple: str, name: str, features: str) -> bytes:
    machine = _machine(triple, name, features)
    module = llvm.parse_assembly(assembly)
    module.triple = triple
    module.data_layout = str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    options.loop_vectorization = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


@cache
def processor() -> tuple[str, str, str]:
    """This machine's system, processor and instruction sets, by LLVM's names."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features


def _machine(triple: str, name: str, features: str) -> llvm.TargetMachine:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(name, features, opt=2, jit=True)


def _folders() -> list[Path]:
    """Where Numba keeps the other kernels."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "dclk")]
    return [_BACKENDS / "jit" / "__pycache__", user_cache_path("dclk", appauthor=False) / "kernels"]


def _sources(own: Path) -> str:
    return hash_of_sources([own] if own.is_file() else []) + _shared_sources()


@cache
def _shared_sources() -> str:
    """Every file from which a kernel may take code or a constant."""
    patterns = "backends/*.py", "backends/jit/*.py", "backends/cpu/**/*.py", "circuits/*.py"
    return hash_of_sources(path for each in patterns for path in _BACKENDS.parent.glob(each))
