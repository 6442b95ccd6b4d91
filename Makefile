# Targets install what they need: Python packages into .venv, and Debian packages with apt.
# By its real path: a version manager's links may lead through a home that other accounts cannot enter.
REAL_PATH := -c 'import os, sys; print(os.path.realpath(sys.executable))'
PYTHON ?= $(shell python$(file <.python-version) $(REAL_PATH) 2>/dev/null || python3 $(REAL_PATH))
BIN := $(CURDIR)/.venv/bin
SOURCES := cagework cagework_core audit_reader_svc policy_svc cage_svc verdict_svc
PROTOS := $(wildcard protos/cagework_core/stubs/*.proto)
# An ordinary user's PATH lacks the sbin directories, where tests find mkfs and the like.
IN_VENV := env PATH="$(BIN):$$PATH:/usr/sbin:/sbin"
# Audit records are root's to read. The rest of cagework needs no privilege.
AS_ROOT := tools/as-root $(IN_VENV)
PYTEST := pytest -q --numprocesses=2 --dist=loadfile
MADE := .venv .cache .coverage* .hypothesis .*_cache cagework_core/stubs
listed = $(shell grep -v '^\#' $(1))

.PHONY: demo test test-slow lint bench stubs clean

demo: .venv/.product
	@tools/install-packages build-essential zlib1g-dev
	@if $(AS_ROOT) true; then $(AS_ROOT) examples/first-build/demo.sh; else $(IN_VENV) examples/first-build/demo.sh; fi

test: lint
	@tools/install-packages $(call listed,tests/packages.txt)
	$(AS_ROOT) $(PYTEST) --cov=cage_svc/seccomp --cov-branch --cov-fail-under=100 --cov-report=term-missing:skip-covered tests/seccomp
	$(AS_ROOT) $(PYTEST) --ignore=tests/seccomp

test-slow: .venv/.dev
	@tools/install-packages $(call listed,tests/packages.txt)
	$(AS_ROOT) pytest -m slow

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="builds workers"` runs some of them.
bench: .venv/.bench
	@tools/install-packages $(call listed,tests/packages.txt benchmarks/packages.txt -h)
	@$(BIN)/python -m compileall -q $(SOURCES)
	@$(AS_ROOT) cagework setup
	@$(AS_ROOT) python -m benchmarks $(ONLY)

stubs: .venv/.product

# The tests leave files of root's.
clean: MADE += $(shell find $(SOURCES) benchmarks examples protos tests tools -name __pycache__)
clean:
	@rm -rf $(MADE) 2>/dev/null || tools/as-root rm -rf $(MADE)

.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -c 'import sys; sys.exit("cagework needs Python 3.14 or later" if sys.version_info < (3, 14) else 0)'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || tools/install-packages $(notdir $(PYTHON))-venv
	@rm -rf .venv 2>/dev/null || tools/as-root rm -rf .venv
	$(PYTHON) -m venv .venv

.venv/.product: EXTRAS :=
.venv/.dev: EXTRAS := [dev]
.venv/.bench: EXTRAS := [dev,bench]
.venv/.product .venv/.dev .venv/.bench: pyproject.toml $(PROTOS) .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --editable '.$(EXTRAS)'
	@$(BIN)/python -m compileall -q $(SOURCES) # Else root's first run would leave directories that only root can remove.
	@touch $@
