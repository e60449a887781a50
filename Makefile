PYTHON ?= python3
BIN := .venv/bin
COMPILED := $(wildcard setup.py rbbm/*.pyx rbbm/*.pxd rbbm/*.pxi rbbm/_simd/*)
IRIS := from sklearn.datasets import load_iris; load_iris(as_frame=True).data.to_csv('build/iris.csv', index=False)

.PHONY: install demo test test-all test-slow test-release lint

install: .venv/installed

.venv/installed: pyproject.toml $(COMPILED)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# Fisher's iris data, then Theorem 2: two binomials of two trials, where the truth is one.
demo: install
	mkdir -p build
	$(BIN)/python -c "$(IRIS)"
	$(BIN)/rbbm anneal build/iris.csv --plot build/iris.png
	$(BIN)/rbbm rlct "a*(1-p)^2 + (1-a)*(1-q)^2 - 4/9" "2*a*p*(1-p) + 2*(1-a)*q*(1-q) - 4/9" \
		"a*p^2 + (1-a)*q^2 - 1/9" --at p=1/3,q=1/3 --nonnegative a

test: install
	$(BIN)/pytest -m "not slow and not release"

test-all: test test-slow

test-slow: install
	$(BIN)/pytest -m slow

# Builds with Clang and for aarch64 where those compilers are installed.
test-release: install
	$(BIN)/pytest -m release

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/asv check --environment existing:$(BIN)/python
