PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run demo test lint docs agents

run: $(VENV)/.has-base
	$(BIN)/memoryd serve

demo: $(VENV)/.has-base
	@PATH="$(abspath $(BIN)):$$PATH" sh docs/demo.sh

test: $(VENV)/.has-test
	$(BIN)/pytest -n 3 --dist loadgroup $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.has-base
	$(BIN)/python docs/generate.py

# Real agent programs, for the tests that otherwise skip. Each pins its own dependencies.
agents: .venv-hermes/bin/hermes .venv-deepagents/.done

.venv-deepagents/.done:
	$(PYTHON) -m venv .venv-deepagents
	.venv-deepagents/bin/pip install --quiet 'deepagents==0.7.*'
	@touch $@

.venv-hermes/bin/hermes:
	$(PYTHON) -m venv .venv-hermes
	.venv-hermes/bin/pip install --quiet 'hermes-agent[mcp]==0.19.*'

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
