PYTHON ?= python$(shell cat .python-version)
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# Python compiles the few modules that it imports sooner than pip compiles all, if it may keep them.
COMPILE := $(if $(PYTHONDONTWRITEBYTECODE),--compile,--no-compile)
PIP := $(VENV)/bin/python -m pip install --quiet $(COMPILE) --constraint constraints.txt

.PHONY: repro test lint pytest

repro: $(VENV)/.installed
	$(VENV)/bin/dvc repro

# The linters use one core, so the tests start beside them.
test: $(VENV)/.installed-dev
	$(MAKE) --jobs 2 lint pytest

lint: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

pytest: $(VENV)/.installed-dev
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

$(VENV)/.installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed torchrec-cpu.txt
	$(PIP) --editable ".[dev,hnswlib,milvus-lite,onnx,text]"
	$(PIP) --no-deps --requirement torchrec-cpu.txt
	touch $@
