PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test bench gpu

demo: $(VENV)/.product
	$(BIN)/csg demo

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q
	$(BIN)/python -m benchmarks --quick

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

# Without PyTorch's caching, an access past the end of a tensor is also past its allocation.
gpu: $(VENV)/.dev $(VENV)/.bench
	$(BIN)/python -c "import torch; torch.cuda.init()"
	$(BIN)/pytest -q -m cuda -rs
	PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --error-exitcode 1 $(BIN)/pytest -q -m cuda tests/test_tsne.py -k matches_the_reference
	$(BIN)/python -m benchmarks --device cuda $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
