PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
# Python compiles the few modules that it imports sooner than pip compiles them all. It must then
# keep them, though many containers tell it not to.
unexport PYTHONDONTWRITEBYTECODE
PIP := $(VENV)/bin/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: repro test

repro: $(VENV)/.installed
	$(VENV)/bin/dvc repro

test: $(VENV)/.installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed torchrec-cpu.txt
	$(PIP) --editable ".[dev,hnswlib,milvus-lite,onnx,text]"
	$(PIP) --no-deps --requirement torchrec-cpu.txt
	touch $@
