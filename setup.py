"""Builds the kernels. All other settings of the package are in pyproject.toml."""

import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Fused multiply-adds would change the last bit of an overlap, and with it a match at the threshold.
MSVC_FLAGS = ["/std:c++17", "/fp:precise"]  # which fuses none from Visual Studio 2022 on
GCC_AND_CLANG_FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off"]
# One wheel serves every Python from 3.11 on, except the free-threaded builds.
USES_STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")


class BuildKernels(build_ext):
    def build_extensions(self) -> None:
        # Cython cannot run on threads, so it goes first, and only the compiler uses every core.
        for ext in self.extensions:
            ext.sources = cythonize(ext, quiet=True)[0].sources
        self.parallel = self.parallel or True
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        is_msvc = self.compiler.compiler_type == "msvc"
        ext.extra_compile_args = MSVC_FLAGS if is_msvc else GCC_AND_CLANG_FLAGS
        super().build_extension(ext)


def kernel(source: Path) -> Extension:
    return Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        depends=[path.as_posix() for path in sorted(Path("deteval").rglob("*.pxi"))],
        language="c++",
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if USES_STABLE_ABI else [],
        py_limited_api=USES_STABLE_ABI,
    )


setup(
    ext_modules=[kernel(source) for source in sorted(Path("deteval").rglob("*.pyx"))],
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if USES_STABLE_ABI else {},
)
