PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
KERNELS := $(shell find xnnq -name '*.pyx' -o -name '*.pxd' -o -name '*.h') xnnq/_kernels/variants.py

.PHONY: demo test bench lint fuzz sanitize platforms build clean

demo: build
	$(BIN)/xnnq demo

test: build $(VENV)/with-test
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

bench: build $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

lint: build $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd,$(KERNELS))
	$(BIN)/mypy --strict xnnq

fuzz: build $(VENV)/with-test
	$(BIN)/python -m tests.fuzzing $(ARGS)

sanitize: build $(VENV)/with-test $(VENV)/with-build
	PYTHON="$(abspath $(BIN))/python" bash tools/sanitize.sh $(PARALLEL) $(ARGS)

platforms: build $(VENV)/with-test $(VENV)/with-build
	PYTHON="$(abspath $(BIN))/python" bash tools/platforms.sh $(ARGS)

build: $(VENV)/built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	@echo "Installing xnnq into $(VENV). Compiling the kernels takes a few minutes."
	$(PIP) install --editable .
	@touch $@

# xnnq is installed by now, so this fetches only the extra's packages.
$(VENV)/with-%: pyproject.toml | $(VENV)/built
	$(PIP) install 'xnnq[$*]'
	@touch $@

clean:
	rm -rf $(VENV) build dist xnnq.egg-info
	find xnnq -name '*.so' -delete
