PYTHON ?= python3
ARGS ?= env=Pendulum memory=per
BIN := .venv/bin
SOURCE := agents common memory training

.PHONY: train test setup lint types

train: setup
	$(BIN)/python train.py $(ARGS)

test: lint types
	$(BIN)/python -m pytest -q -n auto

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow relive.py, so it is shown the layout that the wheel has.
types: setup
	mkdir -p .typecheck/relive
	for folder in $(SOURCE); do ln -sfn ../../$$folder .typecheck/relive/$$folder; done
	cd .typecheck && ../$(BIN)/mypy --config-file ../pyproject.toml relive ../train.py ../evaluate.py

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	touch $@
