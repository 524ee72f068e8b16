PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
# A machine with a card may have no network. If PYTHONPATH has the package, `bench` installs nothing.
IS_ON_PATH := $(and $(PYTHONPATH),$(shell $(PYTHON) -c "import dclk_runtime; print(1)" 2>/dev/null))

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

bench: $(if $(IS_ON_PATH),,$(VENV)/.development)
	$(if $(IS_ON_PATH),$(PYTHON),$(BIN)/python) -m benchmarks.card $(ARGS)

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
