"""Translates each kernel once, and compiles it for each CPU variant that the compiler knows.

Results are kept in build/, with a digest of all that went into them, so only changes are redone.
"""

import gc
import hashlib
import os
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from functools import cache
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, resolve_name, spec_from_loader
from multiprocessing import get_context
from pathlib import Path

import Cython
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, OptionError

PACKAGE = "xnnq._kernels"
KERNELS = Path("xnnq/_kernels")
TRANSLATED, COMPILED = Path("build/cython"), Path("build/kernels")
RUNTIME = "_cython_runtime"  # memoryview support, compiled once for all modules
VOCABULARY = "simd/vector.pxd"  # a kernel that needs it is compiled for each variant
TABLE = runpy.run_path(str(KERNELS / "variants.py"))
VARIANTS: dict[str, tuple[str, ...]] = TABLE["VARIANTS"]
IS_CHECKED = os.environ.get("XNNQ_BOUNDSCHECK") == "1"
IS_LINUX = sys.platform == "linux"

FLAGS = ["-O1", "-g1"] if IS_CHECKED else ["-O3", "-g0"]
FLAGS += ["-fwrapv", "-fno-strict-aliasing", "-fsigned-char"]
# Or else a short loop is a fifth slower when unrelated code pushes it across a cache line.
FLAGS += ["-falign-functions=64", "-falign-loops=64"]
# A fused multiply-add rounds once where the reproduced runtimes round twice.
FLAGS += ["-fno-fast-math", "-ffp-contract=off"]
# Windows is built by MinGW-w64, as the kernels use GCC's vector types and POSIX threads. GCC cannot
# align the stack there for AVX (its bug 54412), so the assembler makes every move an unaligned one.
MINGW_FLAGS = ["-DMS_WIN64", "-Wa,-muse-unaligned-vector-move"]
# Python does not look on PATH for the compiler's own DLLs.
MINGW_LINK_FLAGS = ["-static", "-pthread"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": IS_CHECKED,
    "wraparound": False,
    "initializedcheck": IS_CHECKED,
    "cdivision": True,
    "auto_pickle": False,
}
# Clang only warns of another CPU's flags, and a universal2 build compiles for two CPUs at once.
CPU_PROBE = "#ifndef __{}__\n#error\n#endif\nint main(void) {{ return 0; }}\n"
OPENMP_PROBE = "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }\n"
OPENMP_MODULES = ("parallel.team", "threads")

# Where the definition of a C function starts, unless it is inline or comes from a `cdef` function.
# These are `def` functions and Cython's own support code. At -O3 they take most of the time.
GLUE = re.compile(r"^static (?![^(\n]*(?:INLINE|inline|__pyx_f))(?=[^=;\n]*\)\s*\{)", re.MULTILINE)
# The `def` functions of these modules run on every call. The others run while a plan is made.
HOT_GLUE = ("engine.launcher", "engine.scheduler", "engine.float_control")
# Before version 12, GCC forgets the command line's -f options in a function with this attribute.
GLUE_MACRO = """#if defined(__GNUC__) && !defined(__clang__)
#define XNNQ_GLUE __attribute__((optimize("Og", "wrapv", "no-strict-aliasing", "fp-contract=off")))
#else
#define XNNQ_GLUE
#endif
"""
# Parsing these takes longer than compiling a small kernel.
COMMON_HEADERS = """#define PY_SSIZE_T_CLEAN
#include <Python.h>
#if defined(__AVX2__)
#include <immintrin.h>
#elif defined(__ARM_NEON)
#include <arm_neon.h>
#endif
"""


class Kernel(Extension):
    """A module such as "gemm.int8", for one variant, or for all of them if that is ""."""

    def __init__(self, module: str, variant: str = "") -> None:
        path = KERNELS.joinpath(*module.split("."))
        sources = [] if module == RUNTIME else [f"{path}.pyx"]
        super().__init__(module, sources)
        self.module, self.variant = module, variant
        self.compiled_as = variant
        if variant in TABLE["EXTENDS"] and not self.words() & own_words(variant):
            self.compiled_as = variant = TABLE["EXTENDS"][variant]
        self.name = ".".join(filter(None, (PACKAGE, variant, module)))
        self.label = module.replace(".", "/") + (f" ({variant})" if variant else "")
        self.c_file = TRANSLATED / f"{path}.c"
        self.library = COMPILED / (variant or "common") / f"{module}.so"

    def cython_files(self) -> list[str]:
        found, todo = set(), [Path(source) for source in self.sources]
        while todo:
            if (path := todo.pop()) not in found:
                found.add(path)
                todo += read_by(path)
        return sorted(map(str, found))

    def words(self) -> set[str]:
        files = (Path(file) for file in self.cython_files() if not file.endswith(VOCABULARY))
        return {word for file in files for word in re.findall(r"\w+", without_comments(file))}

    def headers(self) -> list[str]:
        """The project's headers that the last compilation read."""
        listing = self.library.with_suffix(".d")
        text = listing.read_text("utf-8", "replace") if listing.exists() else ""
        return re.findall(rf"(?<!\S){KERNELS.as_posix()}/\S+\.h", text)


def without_comments(path: Path) -> str:
    return re.sub(r"# .*", "", path.read_text("utf-8"))


@cache
def read_by(path: Path) -> list[Path]:
    """The project's files that Cython reads for this one. Asking Cython would take seconds."""
    text = without_comments(path)
    package = ".".join(path.parent.parts)
    names = [f"{package}.{path.stem}"]
    for module, listed in re.findall(r"(?m)^(?:from (\S+) )?cimport (\([^)]*|.*)", text):
        parent = resolve_name(module, package) if module else ""
        names += [parent, *(f"{parent}.{name}" for name in re.findall(r"[\w.]+", listed))]
    files = [Path(name.strip(".").replace(".", "/") + ".pxd") for name in names]
    files += [path.parent / name for name in re.findall(r'(?m)^ *include "(.*)"', text)]
    return [file for file in files if file.exists()]


def own_words(variant: str) -> set[str]:
    """The macros and functions that the headers define differently for this variant alone."""
    headers = "".join(path.read_text("utf-8") for path in KERNELS.glob("simd/*.h"))
    blocks = re.findall(rf"(?ms)^#ifdef XNNQ_VARIANT_{variant}$.*?^#endif", headers)
    if not blocks:
        raise CompileError(f"{variant} is in EXTENDS, and no header has an #ifdef block for it")
    return set(re.findall(r"(?m)^(?:#define|OP \w+) (\w+)", "\n".join(blocks)))


def kernels() -> list[Kernel]:
    result = [Kernel(RUNTIME)]
    for path in sorted(KERNELS.rglob("*.pyx")):
        once = Kernel(".".join(path.relative_to(KERNELS).with_suffix("").parts))
        if any(file.endswith(VOCABULARY) for file in once.cython_files()):
            variants = TABLE["ONLY_FOR"].get(once.module, VARIANTS)
            result += [Kernel(once.module, variant) for variant in variants]
        else:
            result.append(once)
    return result


def digest(settings: object, files: list[str]) -> str:
    contents = [Path(file).read_bytes() for file in files if os.path.exists(file)]
    return hashlib.sha256(repr((settings, contents)).encode()).hexdigest()


def stamp(output: Path) -> Path:
    return output.with_suffix(".digest")


def is_current(output: Path, expected: str) -> bool:
    return output.exists() and stamp(output).exists() and stamp(output).read_text() == expected


def wait_for(jobs: dict[Future[object], str], verb: str) -> None:
    try:
        for count, job in enumerate(as_completed(jobs), 1):
            job.result()
            print(f"[{count}/{len(jobs)}] {verb} {jobs[job]}", flush=True)
    finally:
        for job in jobs:
            job.cancel()


def translate(kernels: list[Kernel], workers: int) -> None:
    settings = Cython.__version__, DIRECTIVES, GLUE.pattern, GLUE_MACRO, HOT_GLUE
    modules = {kernel.module: kernel for kernel in kernels}
    digests = {name: digest(settings, kernel.cython_files()) for name, kernel in modules.items()}
    stale = [k for name, k in modules.items() if not is_current(k.c_file, digests[name])]
    if not stale:
        return
    context = get_context("fork" if IS_LINUX else "spawn")
    workers = min(workers, len(stale))
    # Collecting garbage as often as usual would take a fifth of Cython's time.
    with ProcessPoolExecutor(workers, context, gc.set_threshold, (200_000,)) as pool:
        jobs = {}
        for kernel in stale:
            kernel.c_file.unlink(missing_ok=True)
            stamp(kernel.c_file).unlink(missing_ok=True)
            job = pool.submit(
                cythonize,
                [Extension(f"{PACKAGE}.{kernel.module}", kernel.sources)],
                quiet=True,
                build_dir=str(TRANSLATED),
                compiler_directives=DIRECTIVES,
                # The build itself loads `cpu`, which therefore must import nothing.
                shared_utility_qualified_name=None
                if kernel.module == "cpu"
                else f"{PACKAGE}.{RUNTIME}",
            )
            jobs[job] = kernel.module.replace(".", "/")
        wait_for(jobs, "translated")
    for kernel in stale:
        if kernel.module not in HOT_GLUE:
            code = GLUE.sub("static XNNQ_GLUE ", kernel.c_file.read_text("utf-8"))
            kernel.c_file.write_text(GLUE_MACRO + code, "utf-8")
        stamp(kernel.c_file).write_text(digests[kernel.module])


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        super().finalize_options()
        if sys.platform == "win32":
            self.compiler = "mingw32"

    def run(self) -> None:
        if sys.platform == "win32" and "CC" not in os.environ and not shutil.which("gcc"):
            raise CompileError("on Windows, xnnq is built by MinGW-w64, and its gcc is not on PATH")
        self.is_for_wheel = not self.inplace  # which setuptools clears while it builds
        super().run()

    def build_extensions(self) -> None:
        if self.compiler.compiler_type == "mingw32":
            self.compiler.compiler_so += MINGW_FLAGS
            self.compiler.linker_so += MINGW_LINK_FLAGS
        cores = len(os.sched_getaffinity(0)) if IS_LINUX else os.cpu_count()
        self.workers = self.parallel or cores or 1
        version = [*self.compiler.compiler_so, "--version"]
        self.toolchain = (
            subprocess.run(version, capture_output=True).stdout,
            self.compiler.linker_so,
            sys.version,
        )
        self.has_openmp = os.environ.get("XNNQ_OPENMP") != "0" and self.builds(
            OPENMP_PROBE, ["-fopenmp"]
        )
        if self.force:
            shutil.rmtree(TRANSLATED, ignore_errors=True)
            shutil.rmtree(COMPILED, ignore_errors=True)
        wanted = os.environ.get("XNNQ_VARIANTS", "").split() or ["all"]
        if unknown := set(wanted) - {"all", "usable", *VARIANTS}:
            raise OptionError(
                f"XNNQ_VARIANTS has {', '.join(sorted(unknown))}, and must be all, usable, "
                f"or some of {', '.join(VARIANTS)}"
            )
        translate(self.extensions, self.workers)
        variants = self.chosen_variants(wanted)
        self.extensions = [k for k in self.extensions if k.variant in ("", *variants)]
        self.compile_all(self.extensions)
        self.install_into(Path(self.build_lib))
        if self.is_for_wheel and IS_LINUX and not IS_CHECKED and shutil.which("strip"):
            # Symbols are a sixth of the size. A build in the checkout keeps them, for profilers.
            subprocess.run(["strip", *Path(self.build_lib).rglob("*.so")])

    def copy_extensions_to_source(self) -> None:
        self.install_into(Path())

    def chosen_variants(self, wanted: list[str]) -> list[str]:
        if "usable" in wanted:
            features = self.cpu_features()
            wanted = [*wanted, *(name for name in VARIANTS if features.issuperset(VARIANTS[name]))]
        return [
            name
            for name, features in VARIANTS.items()
            if name in wanted or "all" in wanted
            if not features or self.has_features(features)
        ]

    def has_features(self, features: tuple[str, ...]) -> bool:
        cpu = "aarch64" if features[0].startswith("arch=arm") else "x86_64"
        return self.builds(CPU_PROBE.format(cpu), [f"-m{f}" for f in features])

    def cpu_features(self) -> set[str]:
        cpu = Kernel("cpu")
        if self.is_stale(cpu):
            self.compile_one(cpu, [])
        loader = ExtensionFileLoader(cpu.name, str(cpu.library.resolve()))
        module = module_from_spec(spec_from_loader(cpu.name, loader))
        loader.exec_module(module)
        return module.features()

    def openmp_flags(self, kernel: Kernel) -> list[str]:
        return ["-fopenmp"] if self.has_openmp and kernel.module in OPENMP_MODULES else []

    def command(self, kernel: Kernel) -> list[str]:
        folders = [KERNELS.as_posix(), *self.compiler.include_dirs]
        command = [*self.compiler.compiler_so, *(f"-I{folder}" for folder in folders), *FLAGS]
        if kernel.compiled_as:
            command.append(f"-DXNNQ_VARIANT_{kernel.compiled_as}")
            command += [f"-m{feature}" for feature in VARIANTS[kernel.compiled_as]]
        return command + self.openmp_flags(kernel)

    def digest_of(self, kernel: Kernel) -> str:
        settings = self.toolchain, self.command(kernel), stamp(kernel.c_file).read_text()
        return digest(settings, kernel.headers())

    def is_stale(self, kernel: Kernel) -> bool:
        return not is_current(kernel.library, self.digest_of(kernel))

    def compile_all(self, kernels: list[Kernel]) -> None:
        distinct = {kernel.library: kernel for kernel in kernels}.values()
        # Largest first, so that no core is left with a long job at the end.
        stale = sorted(filter(self.is_stale, distinct), key=lambda k: -k.c_file.stat().st_size)
        commands = [tuple(self.command(kernel)) for kernel in stale]
        shared = [command for command in set(commands) if commands.count(command) > 2]
        with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(self.workers) as pool:
            headers = [Path(folder, f"common{index}.h") for index in range(len(shared))]
            includes = dict(zip(shared, pool.map(precompile, shared, headers), strict=True))
            jobs = {
                pool.submit(self.compile_one, kernel, includes.get(command, [])): kernel.label
                for kernel, command in zip(stale, commands, strict=True)
            }
            wait_for(jobs, "compiled")

    def compile_one(self, kernel: Kernel, includes: list[str]) -> None:
        kernel.library.parent.mkdir(parents=True, exist_ok=True)
        stamp(kernel.library).unlink(missing_ok=True)
        kernel.library.unlink(missing_ok=True)
        object_file = str(kernel.library.with_suffix(".o"))
        files = ["-MMD", "-c", str(kernel.c_file), "-o", object_file]
        if subprocess.run([*self.command(kernel), *includes, *files]).returncode:
            raise CompileError(f"cannot compile {kernel.label}")
        self.compiler.link_shared_object(
            [object_file],
            str(kernel.library),
            libraries=self.get_libraries(kernel),
            extra_postargs=self.openmp_flags(kernel),
        )
        stamp(kernel.library).write_text(self.digest_of(kernel))

    def install_into(self, root: Path) -> None:
        places = {root / self.get_ext_filename(kernel.name): kernel for kernel in self.extensions}
        # What is left of a renamed kernel, or of a variant that was not rebuilt, would be imported.
        for old in set((root / KERNELS).rglob(self.get_ext_filename("*"))) - set(places):
            old.unlink()
        for place, kernel in places.items():
            if not place.exists() or place.read_bytes() != kernel.library.read_bytes():
                place.parent.mkdir(parents=True, exist_ok=True)
                place.unlink(missing_ok=True)  # a running process may have it mapped
                shutil.copy(kernel.library, place)

    def builds(self, program: str, flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "probe.c").write_text(program)
            commands = (
                [*self.compiler.compiler_so, *flags, "-c", "probe.c", "-o", "probe.o"],
                [*self.compiler.linker_so, "probe.o", *flags, "-o", "probe.so"],
            )
            if any(subprocess.run(c, cwd=folder, capture_output=True).returncode for c in commands):
                print(f"xnnq: the compiler cannot use {' '.join(flags)}; building without it")
                return False
        return True


def precompile(command: tuple[str, ...], header: Path) -> list[str]:
    """The flags that use COMMON_HEADERS precompiled, or none if the compiler cannot."""
    header.write_text(COMMON_HEADERS)
    files = ["-x", "c-header", str(header), "-o", f"{header}.gch"]
    failed = subprocess.run([*command, *files], capture_output=True).returncode
    return [] if failed else ["-include", str(header)]


if __name__ == "__main__":  # a spawned worker imports this script
    setup(ext_modules=kernels(), cmdclass={"build_ext": BuildKernels})
