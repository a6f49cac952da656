PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
KERNELS := $(shell find xnnq -name '*.pyx' -o -name '*.pxd' -o -name '*.h') xnnq/_kernels/variants.py

.PHONY: demo test bench lint build clean

demo: build
	$(BIN)/xnnq demo

test: build $(VENV)/with-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

bench: build $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

lint: build $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(abspath $(BIN)):$$PATH" cython-lint $(filter %.pyx %.pxd,$(KERNELS))
	$(BIN)/mypy --strict xnnq

build: $(VENV)/built

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	@echo "Installing xnnq into $(VENV). Compiling the kernels takes a minute or two."
	$(PIP) install --editable .
	@touch $@

# xnnq is installed by now, so this fetches only the extra's packages.
$(VENV)/with-%: pyproject.toml | $(VENV)/built
	$(PIP) install 'xnnq[$*]'
	@touch $@

clean:
	rm -rf $(VENV) build dist xnnq.egg-info
	find xnnq -name '*.so' -delete
