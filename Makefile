PYTHON ?= python3
VENV ?= .venv
# `make demo TORCH=torch==2.16.0` picks a build of torch.
TORCH ?= torch
BIN := $(VENV)/bin

.PHONY: demo test gpu-check lint install

demo: install
	$(BIN)/lubench run demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# `make gpu-check OPTIONS="--device cuda:1"` passes options on.
gpu-check: install
	$(BIN)/python tests/gpu_check $(OPTIONS)

# mypy and import-linter cannot follow an editable install's folder mapping, so they read a copy laid out as the wheel is.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/mypy && mkdir -p build/mypy
	cp -R benchmark build/mypy/lubench && cp -R configs datasets methods build/mypy/lubench
	$(BIN)/mypy build/mypy/lubench baselines
	PYTHONPATH=build/mypy $(BIN)/lint-imports --no-cache --no-logo

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "$(TORCH)" -e ".[dev]"
	touch $@
