PYTHON ?= python3
BIN := .venv/bin
COMPILED := $(wildcard setup.py rbbm/*.pyx rbbm/*.pxd rbbm/_simd/*)

.PHONY: install test lint

install: .venv/installed

.venv/installed: pyproject.toml $(COMPILED)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/asv check --environment existing:$(BIN)/python
