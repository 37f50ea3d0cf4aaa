# Each target installs what it needs into $(VENV). Pass options on with ARGS="...".
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL ?= $(BIN)/pip install --quiet --disable-pip-version-check

# Container images set this, and every process would then compile what it imports anew.
unexport PYTHONDONTWRITEBYTECODE

SUPPORTED := import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python -c '$(SUPPORTED)' 2>/dev/null && echo $$python && break; done)

.PHONY: test unit demo serve lint bench chaos

# Leaves out the tests that are marked slow, unless SLOW=1. CI runs them all.
# Many tests wait for a lease or a process, so four at a time suit even two cores.
test: $(VENV)/with-dev
	$(BIN)/pytest -n 4 --dist worksteal $(if $(SLOW),,-m 'not slow') $(ARGS)

unit: $(VENV)/with-dev
	$(BIN)/pytest tests/state $(ARGS)

demo: $(VENV)/with-openapi
	$(BIN)/python manage.py demo $(ARGS)

serve: $(VENV)/with-openapi
	$(BIN)/python manage.py migrate --verbosity 0
	$(BIN)/python manage.py runserver 127.0.0.1:8000

lint: $(VENV)/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m devtools.check_structure
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: $(VENV)/with-bench
	$(BIN)/python -m benchmarks $(ARGS)

chaos: $(VENV)/with-dev
	$(BIN)/python -m tests.chaos $(ARGS)

$(BIN)/pip:
	$(or $(PYTHON),$(error Python 3.11 or later is needed: put it on PATH, or set PYTHON)) -m venv $(VENV)

# The file with-NAME records that the project is installed with its extra NAME.
$(VENV)/with-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable '.[$*]'
	@touch $@

.PRECIOUS: $(BIN)/pip
