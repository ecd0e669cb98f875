PYTHON ?= python$(shell cat .python-version)
BIN := $(CURDIR)/.venv/bin
PEERS ?= $(CURDIR)/.venv-peers
# The mediapipe that MMSA-FET needs has no build past Python 3.12.
PEERS_PYTHON ?= python3.11
AFFECTFLOW_TEST_DATA ?= ../shared/data
ONE_THREAD := OMP_NUM_THREADS=1 $(BIN)/python
PYTEST := $(ONE_THREAD) -m pytest --numprocesses 2 --dist loadfile
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test lint verify reproduce bench bench-wide

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: setup
	$(BIN)/affectflow run

test: setup
	$(PYTEST)

lint: setup .links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

verify: setup $(PEERS)/installed
	AFFECTFLOW_PEERS_PYTHON=$(PEERS)/bin/python $(PYTEST) -m long -rP

# CASES picks rows of the table, as in `make reproduce CASES="glove stored/lmf"`.
reproduce: setup
	$(BIN)/python -m benchmarks.reproduce $(AFFECTFLOW_TEST_DATA) .reproduce $(CASES)

# Needs Linux, an idle machine, and ffmpeg for MMSA-FET.
bench: setup $(PEERS)/installed
	$(BIN)/python -m compileall -q core features pipeline training
	$(BIN)/python -m benchmarks.extraction $(AFFECTFLOW_TEST_DATA) $(PEERS)/bin/python
	$(BIN)/python -m benchmarks.workers $(AFFECTFLOW_TEST_DATA)
	$(BIN)/python -m benchmarks.fits $(AFFECTFLOW_TEST_DATA)
	$(ONE_THREAD) -m benchmarks.training $(AFFECTFLOW_TEST_DATA) $(PEERS)/bin/python
	$(ONE_THREAD) -m benchmarks.memory

bench-wide: setup
	$(ONE_THREAD) -m benchmarks.covarep $(AFFECTFLOW_TEST_DATA)/covarep
	$(ONE_THREAD) -m benchmarks.aligners $(AFFECTFLOW_TEST_DATA)
	$(ONE_THREAD) -m benchmarks.extractors $(AFFECTFLOW_TEST_DATA)
	$(ONE_THREAD) -m benchmarks.methods
	$(ONE_THREAD) -m benchmarks.readers
	$(ONE_THREAD) -m benchmarks.outputs

$(PEERS)/installed: benchmarks/peers/requirements.txt
	$(PEERS_PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet --requirement $<
	$(PEERS)/bin/pip install --quiet --no-deps scenedetect==0.6.7.1 mediapipe==0.10.21 protobuf==4.25.8 attrs
	touch $@

# mypy and editors cannot follow the folder mapping in pyproject.toml, so they get a tree of links.
.PHONY: .links
.links:
	@rm -rf .links && mkdir -p .links/affectflow
	@for path in core/* features pipeline training; do ln -sfn ../../$$path .links/affectflow/; done
