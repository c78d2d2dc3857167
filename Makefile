PYTHON ?= python3
EXTRAS :=
REAL_MODEL ?= .real-model
REAL_PROGRAMS ?= .real-programs
# More than the cores, since a test spends half of its time waiting.
WORKERS ?= 6
BIN := .venv/bin
UV := $(shell command -v uv || echo .uv/bin/uv)

# uv does not read pip's settings, so hand it the mirror that pip is set up with.
MIRROR = $(or $(UV_DEFAULT_INDEX),$(UV_INDEX_URL),$(PIP_INDEX_URL),$(shell \
	$(PYTHON) -m pip config list 2>/dev/null | sed -n "s/^[a-z]*\.index-url='\(.*\)'/\1/p" | tail -n 1))
UV_PIP = $(if $(MIRROR),UV_DEFAULT_INDEX='$(MIRROR)') $(UV) pip
INSTALL = $(UV_PIP) install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt

# Else every test process compiles the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test test-real lint constraints

run: .venv/.run$(EXTRAS)
	@$(BIN)/crewgate serve

test: .venv/.test
	$(BIN)/pytest -q -n $(WORKERS) --dist worksteal

# Real programs get a network of their own, with only loopback.
test-real: .venv/.test
	@command -v bwrap >/dev/null || { echo "make test-real needs bubblewrap"; exit 1; }
	PATH="$$(printf '%s:' '$(abspath $(REAL_PROGRAMS))'/*/bin)$$PATH" \
		REAL_MODEL='$(abspath $(REAL_MODEL))' bwrap --dev-bind / / --unshare-net $(BIN)/pytest -v tests/real

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

constraints: | $(UV)
	@$(UV_PIP) compile --quiet pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt

.uv/bin/uv:
	@echo "Installing uv into .uv"
	@$(PYTHON) -m pip install --quiet --target .uv uv

$(BIN)/python: | $(UV)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "crewgate needs Python 3.11 or later. Name one, as in: make run PYTHON=python3.12"; exit 1; }
	@$(UV) venv --quiet --python $(PYTHON) .venv

.venv/.run$(EXTRAS): pyproject.toml constraints.txt | $(BIN)/python $(UV)
	@echo "Installing crewgate into .venv"
	@$(INSTALL) -e . -r pyproject.toml $(addprefix --extra ,$(shell echo $(EXTRAS) | tr , ' '))
	@touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python $(UV)
	@echo "Installing crewgate, its extras and the test tools into .venv"
	@$(INSTALL) -e . -r pyproject.toml --all-extras --group dev
	@touch $@ .venv/.run
