PYTHON ?= python3
PYTHONS ?= $(PYTHON)
BIN := .venv/bin
COMPILED := $(shell find src -name '*.pyx' -o -name '*.pxd' -o -name '*.h' -o -name '*.cpp')
# Lists each switch that misses a kind. Not for users' builds, which no warning may stop.
STRICT := -Werror=switch-enum
PACKING_TESTS := tests/packing tests/schema tests/robustness/test_changing_classes.py \
	tests/robustness/test_hostile_values.py tests/robustness/test_reference_counts.py
# In pip's isolated builds Cython's and NumPy's files are always new, so all would be built again.
INSTALL := $(BIN)/python -m pip install --quiet --no-build-isolation --no-deps --editable .

.PHONY: example test lint sanitize wheels clean

example: .venv/installed
	$(BIN)/python examples/gridding.py

test: lint
	$(BIN)/pytest -q -n auto
	CUFERRY_PORTABLE=1 $(BIN)/pytest -q -n auto $(PACKING_TESTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python tools/check_imports.py

sanitize: .venv/installed-dev
	tests/robustness/sanitize.sh address $(BIN)/python
	tests/robustness/sanitize.sh thread $(BIN)/python

wheels: build/wheel-tools/installed
	tools/wheels.sh build/wheel-tools/bin $(PYTHONS)

build/wheel-tools/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'auditwheel>=6.3' build patchelf wheel
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/requirements-dev: EXTRAS := dev
.venv/requirements .venv/requirements-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python tools/requirements.py $(EXTRAS) > $@.txt
	$(BIN)/python -m pip install --quiet --requirement $@.txt
	touch .venv/requirements $@

.venv/installed: setup.py $(COMPILED) .venv/requirements
	$(INSTALL)
	touch $@

.venv/installed-dev: setup.py $(COMPILED) .venv/requirements-dev
	CPPFLAGS='$(CPPFLAGS) $(STRICT)' $(INSTALL)
	touch $@ .venv/installed

clean:
	rm -rf .venv build dist src/*.egg-info
	find src -name '*.so' -delete
