PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test test-cuda lint

demo: .venv/.installed
	$(BIN)/pointnet-desc demo --out runs/demo --overwrite

test: .venv/.installed-extras
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

test-cuda: .venv/.installed-extras
	$(BIN)/python -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'no CUDA device')"
	$(BIN)/python -m pytest -m cuda

lint: .venv/.installed-extras
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/.installed-extras: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[mesh,onnx,peers,dev]"
	touch $@ .venv/.installed
