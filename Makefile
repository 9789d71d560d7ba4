PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt
# QNN=1 adds Qualcomm's HTP simulator, whose proprietary licence is accepted by use.
QNN_EXTRA := $(if $(filter 1,$(QNN)),qnn,demo)

# The fast tests that need no server.
QUICK := tests/flows \
	$(addprefix tests/orchestrator/,config lab reports runs triage/rules) \
	$(addprefix tests/workers/,job process results test_config.py workspace/test_globs.py)

# Tests start many processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: docs demo quick test windows lint tools bench clean

demo: $(VENV)/run-$(QNN_EXTRA)
	$(BIN)/rigci demo $(if $(filter 1,$(QNN)),--qnn)

quick: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile -k 'not postgres' $(QUICK) $(ARGS)

# xdist would start with the files that have most tests, and leave the slow, short ones for last.
test: tools lint
	QNN=$(QNN) $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder \
		--ignore tests/windows $(ARGS)

# What differs between systems is in the standard library, so mypy is spared the other packages.
# The store cannot be checked without them, and the sandbox runs only on Linux.
windows: $(VENV)/dev-$(QNN_EXTRA)
	@scripts/install-tools.sh windows
	printf '%s\n' win32 darwin | xargs -P 2 -I {} $(BIN)/mypy --config-file= --platform {} \
		--cache-dir .mypy_cache/{} --no-site-packages --ignore-missing-imports \
		$(addprefix --disable-error-code=,arg-type has-type operator) --follow-imports silent \
		--exclude 'flows/library/[^/]+/|orchestrator/store/|sandbox/(bubblewrap|container|init|network|view)' -p rigci
	$(BIN)/pytest tests/windows $(ARGS)

lint: $(VENV)/dev-$(QNN_EXTRA)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/dev-$(QNN_EXTRA)
	$(BIN)/python scripts/tables.py

tools:
	@scripts/install-tools.sh

bench: tools $(VENV)/dev-$(QNN_EXTRA)
	$(BIN)/python -m benchmarks.overhead $(ARGS)

clean:
	rm -rf $(VENV) .tools

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "rigci needs Python 3.11 or later: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/run-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[$*]'
	@touch $@

$(VENV)/dev-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev,postgres,s3,$*]'
	@touch $@
