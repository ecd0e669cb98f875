PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PEERS ?= $(CURDIR)/.venv-peers
AFFECTFLOW_TEST_DATA ?= ../shared/data
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test lint verify bench

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# DVC refuses a dvc.lock that git ignores. Without one, its run cache still spares every stage.
demo: setup
	$(BIN)/affectflow run
	@git clean --quiet --force -- dvc.lock

test: setup
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: setup .links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

verify: setup $(PEERS)/installed
	AFFECTFLOW_PEERS_PYTHON=$(PEERS)/bin/python $(BIN)/pytest -m long -s

# Needs Linux, and ffmpeg for MMSA-FET.
bench: setup $(PEERS)/installed
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/covarep.py $(AFFECTFLOW_TEST_DATA)/covarep
	OMP_NUM_THREADS=1 $(BIN)/python -m benchmarks.training $(AFFECTFLOW_TEST_DATA) $(PEERS)/bin/python
	$(BIN)/python -m benchmarks.extraction $(AFFECTFLOW_TEST_DATA) $(PEERS)/bin/python

$(PEERS)/installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps scenedetect==0.6.7.1 mediapipe==0.10.21 protobuf==4.25.8 attrs
	touch $@

# mypy and editors cannot follow the folder mapping in pyproject.toml, so they get a tree of links.
.PHONY: .links
.links:
	@rm -rf .links && mkdir -p .links/affectflow
	@for path in core/* features pipeline training; do ln -sfn ../../$$path .links/affectflow/; done
