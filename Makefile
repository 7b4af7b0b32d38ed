PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test allowances lint docs docs-output

demo: $(VENV)/.installed
	$(BIN)/flipbound demo

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

allowances: $(VENV)/.installed
	$(BIN)/python tests/remove_allowances.py

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/python -m sphinx -q --fail-on-warning --fresh-env docs build/docs

docs-output: $(VENV)/.installed
	$(BIN)/python docs/refresh.py

$(VENV)/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[test]'
	touch $@

$(VENV)/.lint $(VENV)/.docs: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/python -m pip install -q -c constraints.txt -e '.[$*]'
	touch $@
