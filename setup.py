"""Compiles the core once for each instruction set.

FASTMS_OPENMP=0 builds without OpenMP. FASTMS_SANITIZE=1 builds with AddressSanitizer,
UndefinedBehaviorSanitizer and Cython's bounds checks.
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

SANITIZE = os.environ.get("FASTMS_SANITIZE") == "1"
PLATFORM = sysconfig.get_platform()
WINDOWS = PLATFORM.startswith("win")
if PLATFORM.endswith("universal2"):  # the flags below suit one architecture at a time
    os.environ.setdefault("ARCHFLAGS", f"-arch {platform.machine()}")

AVX2 = ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]
MODULES: dict[str, list[str]] = {"_cpu": [], "_baseline": []}
if os.environ.get("ARCHFLAGS", PLATFORM).endswith("x86_64"):
    MODULES |= {"_avx2": AVX2, "_avx512": [*AVX512, "-mprefer-vector-width=512"]}

if WINDOWS:
    FLAGS = ["/O2", "/DCYTHON_INLINE=__forceinline"]
    OPENMP = [(["/openmp"], [])]
else:
    # The rim of a window is decided without fused multiply-add, so only explicit ones may appear.
    FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fwrapv", "-Wno-psabi"]
    FLAGS += ["-DCYTHON_INLINE=inline __attribute__((always_inline))"]
    OPENMP = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-O1", "-g"] * SANITIZE
DIRECTIVES = {
    "language_level": 3,
    "cdivision": True,
    "wraparound": False,
    "boundscheck": SANITIZE,
    "initializedcheck": SANITIZE,
}


class Build(build_ext):
    def build_extensions(self) -> None:
        compile_flags, link_flags = self.openmp_flags()
        for extension in self.extensions:
            extension.sources = cythonize(
                extension, build_dir=self.build_temp, compiler_directives=DIRECTIVES, force=True
            )[0].sources
            extension.extra_compile_args += FLAGS + compile_flags + SANITIZERS
            extension.extra_link_args += link_flags + SANITIZERS
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()

    def openmp_flags(self) -> tuple[list[str], list[str]]:
        """The first flags with which a small OpenMP program links, or none."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            for compile_flags, link_flags in OPENMP * (os.environ.get("FASTMS_OPENMP") != "0"):
                try:
                    objects = self.compiler.compile(
                        [str(source)], folder, extra_postargs=compile_flags
                    )
                    self.compiler.link_executable(
                        objects, "probe", folder, extra_postargs=link_flags
                    )
                except (CompileError, LinkError):
                    continue
                return compile_flags, link_flags
        self.warn("building without OpenMP: fastms will use one thread")
        return [], []


extensions = [
    Extension(
        f"fastms.core.{name}",
        [f"fastms/core/{name}.pyx"],
        include_dirs=["fastms/core"],
        depends=sorted(glob("fastms/core/*.h")),
        extra_compile_args=list(flags),
    )
    for name, flags in MODULES.items()
]
setup(ext_modules=extensions, cmdclass={"build_ext": Build})
