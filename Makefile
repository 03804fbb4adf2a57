# ARGS is passed to the command that a target runs: make run ARGS="--port 8000", make test ARGS="-k mount".
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: run test soak lint bench eval screenshot translations

# The model is installed in the background. A background job ignores Ctrl-C, so the loop stops it when the server exits.
run: $(VENV)/.installed
	@( { HF_HUB_DISABLE_PROGRESS_BARS=1 $(BIN)/memloft model install --if-missing & \
		while kill -0 $$$$ && kill -0 $$!; do sleep 0.2; done 2>/dev/null; \
		kill -0 $$$$ 2>/dev/null || kill $$! 2>/dev/null; } & ); \
	exec $(BIN)/memloft serve $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest -n 2 $(ARGS)

soak: $(VENV)/.installed-dev
	KILLS=50 FAILOVERS=10 $(BIN)/pytest tests/durability/test_crashes.py tests/durability/test_failover.py $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

bench: $(VENV)/.installed-dev
	@$(BIN)/python -m benchmarks $(ARGS)

eval: $(VENV)/.installed-dev
	@$(BIN)/python -m benchmarks.recall "$(or $(DATA),$(error DATA is required: make eval DATA=path [K="1 5"]))" $(K)

screenshot: $(VENV)/.installed-dev
	$(BIN)/python -m tests.console.screenshots $(ARGS)

translations: $(VENV)/.installed-dev
	$(BIN)/pybabel compile --domain console --directory src/memloft/server/console/locale

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("memloft needs Python 3.15 or newer: set PYTHON, as in make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[test,lint]'
	@touch $@ $(VENV)/.installed
