# `make demo` and `make test` set up .venv themselves. They need Python 3.15 and a C compiler.
PYTHON ?= python3
VENV ?= .venv
KERNELS = $(wildcard htkav/hmm/kernels/*.py htkav/hmm/kernels/*.pxd) htkav/scoring/kernel.py \
	htkav/formats/digits.py

.PHONY: demo test lint

demo: $(VENV)/installed
	$(VENV)/bin/htkav demo

test: $(VENV)/installed
	$(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet --group lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

$(VENV)/installed: setup.cfg setup.py pyproject.toml $(KERNELS)
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable '.[test]'
	$(VENV)/bin/python -m compileall -q htkav
	touch $@
