PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
# On Linux with no GPU, TORCH_INDEX=https://download.pytorch.org/whl/cpu leaves out the CUDA wheels.
TORCH_INDEX ?=

.PHONY: install demo test lint bench

install: .venv/.installed

.venv/.installed: pyproject.toml
	@$(PYTHON) check_build_tools.py
	$(PYTHON) -m venv .venv
	$(if $(TORCH_INDEX),$(BIN)/python -m pip install --quiet torch torchaudio torchvision --index-url $(TORCH_INDEX))
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/modsed demo demo

test: .venv/.installed-dev
	$(BIN)/python -m pytest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/.installed-dev
	$(BIN)/python benchmarks/speed.py $(BENCH)
