PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test lint verify bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/affectflow run

test: setup
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup .links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

verify: setup
	$(BIN)/pytest -m long -s

# mypy and editors cannot follow the folder mapping in pyproject.toml, so they get a tree of links.
.PHONY: .links
.links:
	@rm -rf .links && mkdir -p .links/affectflow
	@for path in core/* features pipeline training; do ln -sfn ../../$$path .links/affectflow/; done
