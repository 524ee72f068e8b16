PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs bench clean

demo: $(VENV)/.product
	$(BIN)/dclkc demo --keep demo

test: $(VENV)/.development
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.development
	$(BIN)/mkdocs build --strict

bench: $(VENV)/.development
	$(BIN)/python -m benchmarks.speed.backends
	$(BIN)/python -m benchmarks.speed.versus_klay
	$(BIN)/python -m benchmarks.speed.rivals
	$(BIN)/python -m benchmarks.speed.conditions

clean:
	rm -rf $(VENV) .mypy_cache .pytest_cache .ruff_cache site

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.development: $(VENV)/.product
	$(INSTALL) '.[dev]'
	touch $@
