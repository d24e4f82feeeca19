# `make demo` and `make test` set up all that they need, in .venv.

PYTHON ?= python3
VENV := $(CURDIR)/.venv
export PATH := $(VENV)/bin:$(PATH)
export VIRTUAL_ENV := $(VENV)
# Many tests start an interpreter, and each would compile PyTorch's sources anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint format install wheel dist test-aarch64 bench fuzz

demo: install
	forebay bench

test: lint
	cargo test
	cargo test --package forebay --lib --features shuttle
	maturin develop --uv
	python -W ignore -m mypy.stubtest forebay._native
	pytest --numprocesses 2 --dist loadfile

lint: $(VENV)/test.stamp
	cargo fmt --check
	cargo clippy --workspace --all-targets --no-default-features -- -D warnings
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

# The sdist and the wheels, on Linux. It needs Rust's standard library for each platform: see docs/releasing.md.
PLATFORMS ?= x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu aarch64-apple-darwin
dist: export CARGO_TARGET_AARCH64_APPLE_DARWIN_RUSTFLAGS := -L framework=$(CURDIR)/release/macos
dist: $(VENV)/dist.stamp
	python release/licenses.py $(PLATFORMS) > LICENSE-CRATES.txt
	maturin sdist --out dist
	for platform in $(PLATFORMS); do \
		maturin build --release --locked --strip --zig --target $$platform --out dist || exit 1; \
	done

# The Rust tests under emulation. It also needs Debian's qemu-user and libc6-arm64-cross.
test-aarch64: export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER := qemu-aarch64 -L /usr/aarch64-linux-gnu
test-aarch64: $(VENV)/dist.stamp
	cargo-zigbuild test --target aarch64-unknown-linux-gnu --workspace --exclude forebay-bindings --exclude forebay-fuzz --tests

bench: install $(VENV)/test.stamp
	python benchmarks/loading.py
	python benchmarks/formats.py
	python benchmarks/annotated.py
	python benchmarks/tokens.py
	python benchmarks/recordings.py
	python benchmarks/cohorts.py
	python benchmarks/training.py
	python benchmarks/rivals.py
	python benchmarks/scale.py
	python benchmarks/cold.py

# Needs `cargo install --locked cargo-fuzz` and a C++ compiler.
TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
SECONDS_EACH ?= 180
fuzz: $(VENV)/test.stamp
	maturin develop --uv
	python tests/specimens.py fuzz/corpus
	for target in $(TARGETS); do fuzz/run $$target $(SECONDS_EACH) || exit 1; done

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet uv

$(VENV)/%.stamp: pyproject.toml $(VENV)/bin/uv
	uv pip install --quiet --group $*
	touch $@
