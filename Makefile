# `make demo` and `make test` set up all that they need, in .venv.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
export VIRTUAL_ENV := $(VENV)

.PHONY: demo test lint format install wheel bench

demo: install
	forebay bench

test: lint
	cargo test --workspace
	maturin develop --uv
	python -W ignore -m mypy.stubtest forebay._native
	pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/test.stamp
	cargo fmt --check
	cargo clippy --workspace --all-targets -- -D warnings
	ruff format --check
	ruff check
	mypy

format: $(VENV)/test.stamp
	cargo fmt
	ruff format
	ruff check --fix

# A release build. `make test` leaves a debug build in its place.
install: $(VENV)/build.stamp
	maturin develop --release --uv

wheel: $(VENV)/build.stamp
	maturin build --release --out dist

bench: install $(VENV)/test.stamp
	python benchmarks/loading.py
	python benchmarks/formats.py
	python benchmarks/recordings.py
	python benchmarks/cohorts.py
	python benchmarks/training.py
	python benchmarks/rivals.py

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet uv

$(VENV)/%.stamp: pyproject.toml $(VENV)/bin/uv
	uv pip install --quiet --group $*
	touch $@
