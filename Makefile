PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export DVC_NO_ANALYTICS := 1
# Every stage is a process, and would otherwise compile its libraries as it starts.
export UV_COMPILE_BYTECODE ?= 1

PIP := .venv/bin/python -m pip
PINNED := --quiet --constraint constraints.txt

.PHONY: install run test lint

# `make run` installs what running needs; the other targets add the tools for testing.
install: .venv/installed-dev

# Made anew after the folder has moved, because a virtual environment holds absolute paths.
MADE_IN := $(shell cat .venv/installed 2>/dev/null)
ifneq ($(MADE_IN),$(CURDIR))
.PHONY: .venv/installed
CLEAR := $(if $(MADE_IN),--clear)
endif

# uv is much faster than pip, but ignores pip's settings: with a mirror, or if uv fails, pip installs.
define install
	@echo "Installing $(2) into .venv"
	@! $(PIP) config list | grep -Eq '\.(index-url|no-index|proxy)=' \
		&& $(PIP) install $(PINNED) uv \
		&& .venv/bin/uv pip install $(PINNED) --python .venv --reinstall-package knnlab --editable '$(1)' \
		|| { $(PIP) uninstall --quiet --quiet --yes knnlab; $(PIP) install $(PINNED) --editable '$(1)'; }
	@pwd -P > $@
endef

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if (3, 11) <= sys.version_info[:2] <= (3, 13) else "Python 3.11 to 3.13 is needed: make PYTHON=python3.13")'
	$(PYTHON) -m venv $(CLEAR) .venv
	$(call install,.,the libraries)

.venv/installed-dev: .venv/installed
	$(call install,.[dev],the tools for testing)

# DVC needs a git repository. An unpacked archive has none; a subdirectory uses the one above.
.git:
	@git ls-files --error-unmatch dvc.yaml >/dev/null 2>&1 || git init --quiet

run: .venv/installed | .git
	@.venv/bin/knnlab mend
	.venv/bin/dvc repro
	@.venv/bin/knnlab scores

test: install
	.venv/bin/pytest --numprocesses auto

lint: install
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy src

-include dev.mk
