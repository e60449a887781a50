PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 8 --dist worksteal
COMPILED := $(wildcard setup.py rbbm/*.pyx rbbm/*.pxd rbbm/_native/*.pyx rbbm/_native/*.px[di] rbbm/_native/simd/*)
IRIS := from sklearn.datasets import load_iris; iris = load_iris(as_frame=True); iris.data.assign(species=iris.target_names[iris.target]).to_csv('build/iris.csv', index=False)

.PHONY: install demo docs figures wheel test test-all test-slow test-release test-platforms test-sanitized lint bench

install: .venv/installed

# Bytecode is made on all CPUs and not for the dependencies' tests, which is faster than pip's way.
.venv/installed: pyproject.toml $(COMPILED)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	-$(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib rbbm
	touch $@

# Fisher's iris data, then Theorem 2: two binomials of two trials, where the truth is one.
demo: install
	mkdir -p build
	$(BIN)/python -c "$(IRIS)"
	$(BIN)/rbbm fit build/iris.csv --plot build/iris.png --labels build/iris_labels.csv --save build/iris.json
	$(BIN)/rbbm rlct "a*(1-p)^2 + (1-a)*(1-q)^2 - 4/9" "2*a*p*(1-p) + 2*(1-a)*q*(1-q) - 4/9" \
		"a*p^2 + (1-a)*q^2 - 1/9" --at p=1/3,q=1/3 --nonnegative a

# The manual, in build/docs. The tutorials run, and draw their figures. A warning is an error.
docs: install
	rm -rf build/docs docs/reference
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

# The tutorials' figures are kept beside them too, so that they show in a clone.
figures: docs
	cp build/docs/.doctrees/tutorials/*/*.png docs/tutorials

test: install
	$(PYTEST) -m "not slow and not release"

test-all: test test-slow

test-slow: install
	$(PYTEST) -m slow

# A copy of the package, built with AddressSanitizer and UBSan. Python itself is not, so the runtime
# is preloaded, and what Python leaves allocated at exit is no finding. It needs GCC on Linux.
SANITIZE := -fsanitize=address,undefined -fno-sanitize-recover=all
SANITIZED := build/sanitized

$(SANITIZED)/built: $(COMPILED) | install
	mkdir -p $(SANITIZED)
	cp -p --parents $(COMPILED) $(SANITIZED)
	cd $(SANITIZED) && touch rbbm/__init__.py rbbm/_native/__init__.py && RBBM_CFLAGS="$(SANITIZE) -O1 -g1 -fno-wrapv" \
		LDFLAGS="$(SANITIZE)" $(CURDIR)/$(BIN)/python setup.py --quiet build_clib build_ext --inplace
	touch $@

test-sanitized: $(SANITIZED)/built
	rm -rf $(SANITIZED)/tests
	find rbbm tests -name '*.py' -exec cp --parents -t $(SANITIZED) {} +
	cd $(SANITIZED) && LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc $(CURDIR)/$(BIN)/python -m pytest \
		--import-mode=importlib --capture=sys -W error -o markers=slow -c /dev/null --rootdir . tests/kernels \
		tests/mixture/test_properties.py

# Every comparison with a peer, in one run. BENCH="em_step blas" picks some.
bench: install
	$(BIN)/python -m benchmarks.peers $(BENCH)

# Wheels in dist/, linked against glibc 2.17. It needs x86-64 Linux, GCC and micromamba.
PYTHONS ?= 3.11 3.15
SYSROOT := $(CURDIR)/build/glibc/x86_64-conda-linux-gnu/sysroot
OLD_GCC := gcc --sysroot=$(SYSROOT) -B$(SYSROOT)/usr/lib64 -L$(SYSROOT)/usr/lib64

build/glibc:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge sysroot_linux-64=2.17

build/python%:
	micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge python=$* pip

wheel: install build/glibc $(PYTHONS:%=build/python%)
	rm -rf build/wheels
	$(BIN)/python -m build --quiet --sdist --outdir build/wheels
	for version in $(PYTHONS); do CC="$(OLD_GCC)" LDSHARED="$(OLD_GCC) -shared" build/python$$version/bin/python \
		-m pip wheel --quiet --no-deps --no-cache-dir --wheel-dir build/wheels build/wheels/*.tar.gz || exit; done
	PATH="$(abspath $(BIN)):$$PATH" auditwheel repair --plat manylinux_2_17_x86_64 --wheel-dir dist build/wheels/*.whl

# The wheels on the oldest and the newest Python, a git URL, and the kernels on an emulated aarch64.
test-platforms: wheel
	$(BIN)/pytest -rP tests/installation -k on_a_platform
	PYTHON=$(BIN)/python tests/installation/aarch64.sh -q -m "not slow" tests/kernels tests/mixture/test_properties.py

# Also the sdist, the oldest build tools, and Clang where it is installed.
test-release: test-platforms
	$(BIN)/pytest -m release -k "not on_a_platform"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/asv check --environment existing:$(BIN)/python
