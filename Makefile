PYTHON ?= python$(shell cat .python-version)
VENV := .venv
READY := $(VENV)/.ready
# DVC's stages call plain `python`, so the environment goes first on the path.
RUN := PATH="$(CURDIR)/$(VENV)/bin:$$PATH"
# One worker per core, with one thread each. A file's tests share their trained models.
PYTEST := OMP_NUM_THREADS=1 pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: repro test test-full lint setup pins

repro: $(READY)
	$(RUN) dvc repro

test: lint
	$(RUN) $(PYTEST)

test-full: lint
	$(RUN) $(PYTEST) -m ""

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache

setup: $(READY)

$(READY): pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --constraint constraints.txt --editable ".[pipeline,serve,accelerate,ray,dev]"
	touch $@

# Rewrites constraints.txt from the environment; a build label such as +cpu belongs to one machine.
pins:
	$(VENV)/bin/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt
