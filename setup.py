import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SIMD = Path("rbbm/_simd")
# Never -march=native: the build must run on other CPUs. Never -ffast-math: loading such a library
# flushes subnormal numbers in the whole process.
FLAGS = ["-O3", "-g0", "-fno-trapping-math", "-ffp-contract=fast"]

extensions = [
    Extension(
        f"rbbm.{name}",
        sources=[f"rbbm/{name}.pyx", *sorted(map(str, SIMD.glob("*.c")))],
        depends=sorted(map(str, SIMD.glob("*.h"))),
        include_dirs=["rbbm"],
        # Unlike CFLAGS, these come last and so prevail.
        extra_compile_args=[*FLAGS, *os.environ.get("RBBM_CFLAGS", "").split()],
    )
    for name in ("_core", "_sampling")
]

setup(ext_modules=cythonize(extensions))
