PYTHON ?= python3
BIN := .venv/bin
PAGES ?= 30
# One more than there are cores, since tests also wait.
WORKERS ?= $(shell $(PYTHON) -c "import os; print(os.cpu_count() + 1)")

.PHONY: demo docs servers test test-all lint tox try-scrapy

# Passed through the environment, so that the shell does not read a URL's & or a topic's quotes.
demo: export DEMO_URL := $(value URL)
demo: export DEMO_TOPIC := $(value TOPIC)
demo: .venv/base
	@$(BIN)/python example_project/demo.py --url="$$DEMO_URL" --topic="$$DEMO_TOPIC" --pages=$(PAGES)

test: .venv/development servers
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=worksteal -m "not slow"

test-all: .venv/development servers
	$(BIN)/pytest --numprocesses=$(WORKERS) --dist=worksteal

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/development
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs docs/_build

tox: .venv/development servers
	$(BIN)/tox $(if $(ENV),-e $(ENV)) -- $(ARGS)

# SCRAPY is anything that pip can install, such as scrapy==2.20.0 or the path of a clone.
try-scrapy: export SCRAPY := $(SCRAPY)
try-scrapy: .venv/development servers
	$(if $(SCRAPY),,$(error Name a Scrapy, as in: make try-scrapy SCRAPY=scrapy==2.20.0))
	$(BIN)/tox -e given -- $(ARGS)

servers:
	@sh tests/install_servers.sh

.venv/base: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/development: .venv/base
	$(BIN)/pip install --quiet --editable ".[docs,semantic,test]" import-linter mypy ruff tox types-cachetools types-python-dateutil
	touch $@
