PYTHON ?= python3
BIN := .venv/bin
APT := $(if $(filter 0,$(shell id -u)),,sudo) apt-get

.PHONY: report test lint test-browser test-engines benchmark simulate

report: .venv/.base
	$(BIN)/abtest run

test: .venv/.dev
	$(BIN)/pytest -q -n auto

lint: .venv/.engines
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-browser: .venv/.dev
	command -v chromium || { $(APT) update && $(APT) install -y chromium; }
	$(BIN)/pytest -q -m browser

test-engines: .venv/.engines
	command -v initdb || ls /usr/lib/postgresql/*/bin/initdb || \
		{ $(APT) update && $(APT) install -y postgresql; }
	command -v pgbouncer || ls /usr/sbin/pgbouncer || { $(APT) update && $(APT) install -y pgbouncer; }
	command -v java || { $(APT) update && $(APT) install -y default-jre-headless; }
	$(BIN)/pytest -q -m engines

simulate: .venv/.dev
	$(BIN)/python -m benchmarks.error_rates

# The peer needs Python 3.12 or later, and both sides must run on one interpreter.
benchmark:
	$(PYTHON) -m venv benchmarks/.work/venv
	benchmarks/.work/venv/bin/pip install -q -r benchmarks/requirements.txt -e .
	benchmarks/.work/venv/bin/python -m benchmarks.speed $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

EXTRAS_dev := [dev]
EXTRAS_engines := [dev,postgres,spark]

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(EXTRAS_$*)"
	touch $@
