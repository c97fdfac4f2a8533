"""Compiles the core once for each instruction set that the compiler can target.

FASTMS_OPENMP=0 builds without OpenMP. FASTMS_SANITIZE=1 builds with AddressSanitizer,
UndefinedBehaviorSanitizer and Cython's bounds checks. On Windows, CC=clang-cl gives vector code.
"""

import os
import platform
import sysconfig
import tempfile
from glob import glob
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

Flags = tuple[list[str], list[str]]  # for the compiler and for the linker

SANITIZE = os.environ.get("FASTMS_SANITIZE") == "1"
if sysconfig.get_platform().endswith("universal2"):  # AVX needs one architecture at a time
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mprefer-vector-width=512"]
MODULES = {"_cpu": [], "_baseline": [], "_avx2": AVX2, "_avx512": AVX512}

# The rim of a window is decided without fused multiply-add, so only explicit ones may appear.
GNU_FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-Wno-psabi"]
GNU_FLAGS += ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
# On Arm, GCC's early scheduling fills the tiles' loops with moves and spills. Clang ignores this.
GNU_FLAGS += ["-fno-schedule-insns", "-Wno-ignored-optimization-argument"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g"] * SANITIZE
DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "wraparound": False,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
}

OPENMP_PROBE = "#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }"
# GCC for Windows spills AVX registers to a stack that it has not aligned for them.
AVX_PROBE = """
#if !defined(__x86_64__) || !defined(__AVX2__) || (defined(_WIN32) && !defined(__clang__))
#error "Not an error: the AVX modules are left out, because this target cannot use them."
#endif
int main(void) { return 0; }
"""


class Build(build_ext):
    def build_extensions(self) -> None:
        prefix, flags, openmp_choices = self.choose_compiler()
        compile_flags, link_flags = self.openmp_flags(openmp_choices)
        for extension in self.extensions:
            extension.extra_compile_args = [prefix + flag for flag in extension.extra_compile_args]
        self.extensions = list(filter(self.suits_target, self.extensions))
        for extension in self.extensions:
            extension.sources = cythonize(
                extension, build_dir=self.build_temp, compiler_directives=DIRECTIVES, force=True
            )[0].sources
            extension.extra_compile_args += flags + compile_flags + SANITIZERS
            extension.extra_link_args += link_flags + SANITIZERS
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def choose_compiler(self) -> tuple[str, list[str], list[Flags]]:
        """What it needs before a flag of GCC's, its flags, and the ways it may have to OpenMP."""
        if self.compiler.compiler_type != "msvc":
            apple = ["-Xpreprocessor", "-fopenmp"], ["-lomp"]
            return "", GNU_FLAGS, [(["-fopenmp"], ["-fopenmp"]), apple]
        if "clang-cl" not in os.environ.get("CC", ""):
            return "", ["/O2", "/DCYTHON_INLINE=__forceinline"], [(["/openmp"], [])]
        if not self.compiler.initialized:
            self.compiler.initialize()
        self.compiler.cc = os.environ["CC"]  # setuptools does not read CC on Windows
        return "/clang:", [f"/clang:{flag}" for flag in GNU_FLAGS], [(["/openmp"], ["libomp.lib"])]

    def suits_target(self, extension: Extension) -> bool:
        flags = extension.extra_compile_args
        return not flags or self.links(AVX_PROBE, flags, [])

    def openmp_flags(self, choices: list[Flags]) -> Flags:
        """The first of the choices that works, or none."""
        for flags in choices * (os.environ.get("FASTMS_OPENMP") != "0"):
            if self.links(OPENMP_PROBE, *flags):
                return flags
        self.warn("building without OpenMP: fastms will use one thread")
        return [], []

    def links(self, program: str, compile_flags: list[str], link_flags: list[str]) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compile_flags)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
            except CompileError, LinkError:
                return False
        return True


extensions = [
    Extension(
        f"fastms.core.{name}",
        [f"fastms/core/{name}.pyx"],
        include_dirs=["fastms/core"],
        depends=sorted(glob("fastms/core/*/*.h") + glob("fastms/core/*/*.pxi")),
        extra_compile_args=list(flags),
    )
    for name, flags in MODULES.items()
]
setup(ext_modules=extensions, cmdclass={"build_ext": Build})
