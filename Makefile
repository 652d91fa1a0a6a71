PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CORE := $(wildcard workers/reame_workers/backends/nucleo/core/*)

# Each compiler job needs up to 0.7 GB of memory.
INSTALL := SKBUILD_CMAKE_DEFINE="CMAKE_PROJECT_llama_cpp_INCLUDE=$(CURDIR)/deploy/llama.cmake" \
	CMAKE_BUILD_PARALLEL_LEVEL=$${CMAKE_BUILD_PARALLEL_LEVEL:-2} \
	$(BIN)/python deploy/pip_progress.py $(VENV)/install.log --constraint constraints.txt

.PHONY: run test lint docs install

run: install
ifdef MODEL
	exec $(BIN)/reame run $(MODEL) --serve $(ARGS)
else
	@model=$$($(BIN)/python -m reame.cli.first_model) && exec $(BIN)/reame run $$model --serve $(ARGS)
endif

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	$(BIN)/python -m tests.support.references

install: $(VENV)/.installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Reame needs Python 3.11 or later: name it with make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt CMakeLists.txt $(CORE) | $(BIN)/pip
	@echo "Installing Reame. The first time, llama.cpp compiles for this CPU, which takes a few minutes."
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	@$(INSTALL) --editable '.[dev]'
	@touch $@
