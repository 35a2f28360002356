PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# A search spends much of its time waiting for Ray, so two files of tests run at once.
PARALLEL := --numprocesses 2 --dist loadfile

.PHONY: search test test-slow test-cluster test-lowest lint gpu-check soak

search: .venv/installed  ## A search on the digits, or on ARGS="--data PATH"
	$(BIN)/python -m pipeline.search $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest $(PARALLEL) -m 'not slow' $(ARGS)

test-slow: .venv/installed-dev  ## Whole searches under signals, kills, full disks and other faults
	$(BIN)/pytest $(PARALLEL) -m slow $(ARGS)

test-cluster: .venv/cluster/installed  ## Real Ray, Slurm, MLflow and PostgreSQL; as root on Debian
	tests/cluster/live/install.sh
	tests/cluster/live/isolated.sh .venv/cluster/bin/python -m pytest tests/cluster/live $(ARGS)

test-lowest: .venv/lowest/installed  ## The tests, on the lowest versions that pyproject.toml allows
	PYTHONPATH="$$PWD" .venv/lowest/bin/python -m pytest $(PARALLEL) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m tests.import_circles

gpu-check: .venv/installed-dev  ## The gpu tests, short searches and a speed table, into gpu-check.md
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)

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
.venv/cluster/installed: Makefile .venv/installed-dev
	$(BIN)/python -m venv .venv/cluster
	cd .venv && for lib in lib/python*/site-packages; do echo "$$PWD/$$lib" > cluster/$$lib/base.pth; done
	.venv/cluster/bin/pip install --quiet 'ray[default]' 'psycopg[binary]' psycopg2-binary
	touch $@

# The dev tools come second, at the newest versions that fit.
.venv/lowest/installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv/lowest
	.venv/lowest/bin/pip install --quiet uv
	.venv/lowest/bin/python -m uv pip install --quiet --resolution lowest-direct -r pyproject.toml
	.venv/lowest/bin/pip freeze > .venv/lowest/pins.txt
	.venv/lowest/bin/python -m uv pip install --quiet -r pyproject.toml --extra dev -c .venv/lowest/pins.txt
	touch $@
