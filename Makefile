PYTHON ?= python3
ARGS ?= env=Pendulum memory=per
BIN := .venv/bin
SOURCE := agents common memory training

.PHONY: train test setup lint types layers .typecheck

train: setup
	$(BIN)/python train.py $(ARGS)

test: lint types layers
	$(BIN)/python -m pytest -q -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: setup .typecheck
	cd .typecheck && ../$(BIN)/mypy --config-file ../pyproject.toml relive ../train.py ../evaluate.py

layers: setup .typecheck
	cd .typecheck && ../$(BIN)/lint-imports --no-cache --no-logo ../pyproject.toml

# These two tools cannot follow relive.py, so they are shown the layout that the wheel has.
.typecheck:
	mkdir -p .typecheck/relive
	touch .typecheck/relive/__init__.py
	for folder in $(SOURCE); do ln -sfn ../../$$folder .typecheck/relive/$$folder; done

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@
