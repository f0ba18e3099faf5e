# `make PYTHON=python3.12` chooses the interpreter for a new .venv. By default it is the first of these that will do.
PYTHON := python3 python3.13 python3.12 python3.11
BIN := .venv/bin
BIOME := npx --yes @biomejs/biome@2.6.12
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# `make run PORT=9000` chooses the server's port. By default it is 8080, or any free one if that is taken.
PORT = $(shell $(BIN)/python -c 'import socket; socket.create_server(("127.0.0.1", 8080))' 2>/dev/null && echo 8080 || echo 0)

# Settings exported for a real Airflow would point `make run` at that site's DAGs and database.
unexport $(filter AIRFLOW%,$(.VARIABLES))

.PHONY: help install run test test-faults test-airflow lint bench

help:
	@echo "make run     install into .venv and run the example DAGs, with .home as the home"
	@echo "make test    run the tests; ARGS goes to pytest"
	@echo "make test-faults   kill, freeze and starve a site under load, on SQLite and PostgreSQL"
	@echo "make test-airflow  run the tests that need real Airflow 2 and 3, which it installs in .peers"
	@echo "make lint    check style, types and the direction of imports; the pages' scripts take npm"
	@echo "make bench   compare speed with Airflow; ARGS goes to the benchmark (try ARGS=--help)"

install: .venv/.installed
	@$(BIN)/python -m compileall -q src/tradewind

run: export TRADEWIND_HOME := $(CURDIR)/.home
run: install .home/tradewind.cfg
	@echo "In another terminal, try: TRADEWIND_HOME=.home $(BIN)/tradewind dags list-runs example_orders"
	@exec $(BIN)/tradewind standalone --port $(PORT)

test: install .venv/.installed-dev
	$(BIN)/python -m pytest --numprocesses=auto -m 'not airflow' $(ARGS)

test-faults: install .venv/.installed-dev
	$(BIN)/python -m reliability.faults --database sqlite $(ARGS)
	$(BIN)/python -m reliability.faults --database postgres $(ARGS)

test-airflow: install .venv/.installed-dev
	$(BIN)/python -m tests.services.airflow
	$(BIN)/python -m pytest --numprocesses=2 -m airflow $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIOME) ci --error-on-warnings

bench: install
	@$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

# In a file, so that commands typed in another terminal see the same site.
.home/tradewind.cfg:
	@mkdir -p .home
	@printf '[core]\ndags_folder = ../examples\ndags_are_paused_at_creation = False\n' > $@

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@touch $@

.venv/.installed-dev: .venv/.installed
	$(INSTALL) '.[dev]'
	@touch $@

$(BIN)/pip:
	@for python in $(PYTHON); do \
	    if $$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then exec $$python -m venv .venv; fi; \
	done; \
	echo "Tradewind needs Python 3.11 or newer. Tried: $(PYTHON). Install one, or name it: make PYTHON=/path/to/python3.12" >&2; \
	exit 1
