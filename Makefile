PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks

demo: .venv/installed
	$(BIN)/keras-in2i demo -o demo

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal --durations 5

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmarks: .venv/installed
	$(BIN)/pip install -q -e ".[benchmarks]"
	$(BIN)/python benchmarks/run.py

.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[dev]"
	touch $@
