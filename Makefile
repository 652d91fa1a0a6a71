PYTHON ?= python3
MODEL ?= smollm2-1.7b
VENV ?= .venv
BIN := $(VENV)/bin
CORE := $(wildcard workers/reame_workers/backends/nucleo/core/*)

# llama.cpp's vision library is not used, and each compiler job needs about 1 GB of memory.
INSTALL := CMAKE_ARGS="-DLLAVA_BUILD=OFF $(CMAKE_ARGS)" \
	CMAKE_BUILD_PARALLEL_LEVEL=$${CMAKE_BUILD_PARALLEL_LEVEL:-2} \
	$(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: run test lint docs install

run: install
	exec $(BIN)/reame run $(MODEL) --serve $(ARGS)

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
	@echo "Installing Reame. The first time, llama.cpp compiles for this CPU: allow 5 to 10 minutes."
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.dev: $(VENV)/.installed
	@$(INSTALL) --editable '.[dev]'
	@touch $@
