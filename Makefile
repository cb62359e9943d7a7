# Every target sets up what it needs in .venv. It takes only Python 3.11+ and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-quick test-cluster test-compose lint bench asyncapi

demo: $(VENV)/.product
	@$(BIN)/rps play examples/guide.txt --rate 250

test: $(VENV)/.dev
	$(BIN)/pytest -n 3 --dist worksteal

test-quick: $(VENV)/.dev
	$(BIN)/pytest -n 2 tests/memory -m 'not slow'

test-cluster: $(VENV)/.dev
	$(BIN)/pytest -m cluster

test-compose: $(VENV)/.dev
	$(BIN)/pytest -m compose

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/.bench
	$(BIN)/python benchmarks/run.py $(SUITES)

asyncapi: $(VENV)/.product
	$(BIN)/python docs/make_asyncapi.py > docs/asyncapi.json

$(VENV)/.product: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("rps-live needs Python 3.11+: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	@echo "Installing rps-live in $(VENV)"
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@$(INSTALL) -e .
	@touch $@

$(VENV)/.dev: $(VENV)/.product
	$(INSTALL) -e '.[dev]'
	@touch $@

$(VENV)/.bench: $(VENV)/.product benchmarks/requirements.txt
	$(INSTALL) -r benchmarks/requirements.txt
	@touch $@
