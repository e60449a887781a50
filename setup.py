from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SIMD = Path("rbbm/_simd")

core = Extension(
    "rbbm._core",
    sources=["rbbm/_core.pyx", *sorted(map(str, SIMD.glob("*.c")))],
    depends=sorted(map(str, SIMD.glob("*.h"))),
    include_dirs=["rbbm"],
    # Never -march=native: the build must run on other CPUs. Never -ffast-math: loading such a
    # library flushes subnormal numbers in the whole process.
    extra_compile_args=["-O3", "-g0", "-fno-trapping-math", "-ffp-contract=fast"],
)

setup(ext_modules=cythonize([core]))
