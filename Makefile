PYTHON ?= python3
BENCH ?= speed
BIN := .venv/bin
READY := .venv/.ready
LINTERS := .ci/node_modules/.ready

# These reach the shell as variables, so that a path with spaces or quotes stays one word.
export TASK TASKS

.PHONY: task demo ui batch eval setup engine base test test-all lint bench catalogue docs

task: $(READY)
	@test -n "$$TASK" || { echo "Name the task's file: make task TASK=todo.txt" >&2; exit 2; }
	@docker/provide.sh
	@$(BIN)/hutch run "$$TASK" $(ARGS)

demo: engine
	@$(BIN)/hutch run todo.txt --replay demo $(ARGS)

# The page says so if there is no engine.
ui: $(READY)
	@docker/provide.sh >&2 || true
	@$(BIN)/hutch ui $(ARGS)

batch: engine
	@test -n "$$TASKS" || { echo "Name the tasks: make batch TASKS=DIR" >&2; exit 2; }
	@$(BIN)/hutch batch "$$TASKS" $(ARGS)

eval: engine
	@$(BIN)/hutch batch examples/suite $(ARGS)

setup: engine
	@$(BIN)/hutch build

# On a new machine, the base image is pulled while pip runs.
engine:
	@$(MAKE) -s -j2 $(READY) base

base:
	@docker/provide.sh

test: setup $(READY)-dev
	@docker/provide.sh --for-tests
	$(BIN)/pytest -n 3 --dist loadfile --cov $(ARGS)

test-all: setup $(READY)-dev
	@docker/provide.sh --for-tests
	$(BIN)/pytest -n 2 --dist loadfile --cov -m "" $(ARGS)

lint: $(READY)-dev $(LINTERS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	.ci/lint-scripts

catalogue: $(READY)
	@$(BIN)/python -m tests.catalogue

docs: $(READY)
	@$(BIN)/python -m tests.manual

bench: setup $(READY)-dev
	$(BIN)/python -m benchmarks.$(BENCH) $(ARGS)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Hutch needs Python 3.11 or later: make PYTHON=python3.12 ...")'
	@echo "hutch: installing into .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install -qq -c constraints.txt -e .
	@touch $@

$(READY)-dev: $(READY)
	@echo "hutch: installing the development tools" >&2
	@$(BIN)/pip install -qq -c constraints.txt -e '.[dev]'
	@# The tests use only Harbor's trajectory validator, which needs neither its dependencies nor Python 3.12.
	@$(BIN)/pip install -qq -c constraints.txt --no-deps --ignore-requires-python harbor==0.26.0
	@touch $@

$(LINTERS): .ci/package.json
	@command -v npm >/dev/null && command -v shellcheck >/dev/null || { echo "make lint needs npm and shellcheck: install them with apt or brew." >&2; exit 2; }
	@echo "hutch: installing the JavaScript linters" >&2
	@npm install --prefix .ci --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel=error
	@touch $@
