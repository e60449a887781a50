import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SIMD = Path("rbbm/_native/simd")
MODULES = "_core", "_native/annealing", "_native/columns", "_native/mixture", "_native/sampling"
# Never -march=native: the build must run on other CPUs. Never -ffast-math: loading such a library
# flushes subnormal numbers in the whole process.
FLAGS = ["-O3", "-g0", "-fno-trapping-math", "-ffp-contract=fast"]

FLAGS += os.environ.get("RBBM_CFLAGS", "").split()  # unlike CFLAGS, these come last and so prevail
SOURCES, HEADERS = (sorted(map(str, SIMD.glob(pattern))) for pattern in ("*.c", "*.h"))

extensions = [
    Extension(
        f"rbbm.{name.replace('/', '.')}",
        sources=[f"rbbm/{name}.pyx"],
        depends=SOURCES + HEADERS,
        include_dirs=["rbbm"],
        extra_compile_args=FLAGS,
    )
    for name in MODULES
]

setup(
    libraries=[("rbbm_simd", {"sources": SOURCES, "obj_deps": {"": HEADERS}, "cflags": FLAGS})],
    ext_modules=cythonize(extensions),
    options={"build_ext": {"parallel": len(extensions)}},
)
