PYTHON ?= python3
BIN := .venv/bin

.PHONY: search test lint soak

search: .venv/installed  ## A search on the digits, or on ARGS="--data PATH"
	$(BIN)/python -m pipeline.search $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/installed-dev  ## Kill a search at 30 random moments, then audit it
	$(BIN)/python -m tests.pipeline.soak $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch .venv/installed $@
