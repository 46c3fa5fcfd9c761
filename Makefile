PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export DVC_NO_ANALYTICS := 1

.PHONY: install run test lint

install: .venv/installed

# Made anew after the folder has moved, because a virtual environment holds absolute paths.
ifneq ($(shell cat .venv/installed 2>/dev/null),$(CURDIR))
.PHONY: .venv/installed
CLEAR := --clear
endif

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info[:2] <= (3, 13) else "Python 3.11 to 3.13 is needed: make PYTHON=python3.13")'
	$(PYTHON) -m venv $(CLEAR) .venv
	.venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@pwd -P > $@

# DVC needs a git repository, which an unpacked archive lacks.
.git:
	git init --quiet

run: install | .git
	.venv/bin/dvc repro
	@.venv/bin/knnlab scores

test: install
	.venv/bin/pytest --numprocesses auto

lint: install
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy src
