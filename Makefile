PYTHON ?= python3
BIN := .venv/bin

.PHONY: search test test-cluster lint soak

search: .venv/installed  ## A search on the digits, or on ARGS="--data PATH"
	$(BIN)/python -m pipeline.search $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(ARGS)

test-cluster: .venv/cluster/installed  ## Real Ray, Slurm, MLflow and PostgreSQL; as root on Debian
	tests/cluster/live/install.sh
	tests/cluster/live/isolated.sh .venv/cluster/bin/python -m pytest tests/cluster/live $(ARGS)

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

# What a node has: .venv's libraries and the image's extras, but not this package, which is shipped.
.venv/cluster/installed: .venv/installed-dev
	$(BIN)/python -m venv .venv/cluster
	cd .venv && for lib in lib/python*/site-packages; do echo "$$PWD/$$lib" > cluster/$$lib/base.pth; done
	.venv/cluster/bin/pip install --quiet 'ray[default]' psycopg2-binary
	touch $@
