PYTHON ?= python3
BIN := .venv/bin
APT := $(if $(filter 0,$(shell id -u)),,sudo) apt-get
PROGRAMS := .venv/programs

.PHONY: report test lint test-browser test-engines benchmark simulate

report: .venv/.base
	$(BIN)/abtest run

test: .venv/.dev
	command -v jq || { $(APT) update && $(APT) install -y jq; }
	$(BIN)/pytest -q -n auto

lint: .venv/.engines
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-browser: .venv/.dev
	command -v chromium || { $(APT) update && $(APT) install -y chromium; }
	$(BIN)/pytest -q -m browser

test-engines: .venv/.engines $(PROGRAMS)/.installed
	command -v initdb || ls /usr/lib/postgresql/*/bin/initdb || \
		{ $(APT) update && $(APT) install -y postgresql; }
	command -v pgbouncer || ls /usr/sbin/pgbouncer || { $(APT) update && $(APT) install -y pgbouncer; }
	command -v java || { $(APT) update && $(APT) install -y default-jre-headless; }
	$(BIN)/pytest -q -m engines

simulate: .venv/.dev
	$(BIN)/python -m benchmarks.error_rates
	$(BIN)/python -m benchmarks.metric_error_rates
	$(BIN)/python -m benchmarks.learning

# The peer needs Python 3.12 or later, and both sides must run on one interpreter.
benchmark: $(PROGRAMS)/.installed
	$(PYTHON) -m venv benchmarks/.work/venv
	benchmarks/.work/venv/bin/pip install -q -r benchmarks/requirements.txt -e ".[clickhouse,lakes]"
	benchmarks/.work/venv/bin/python -m benchmarks.speed $(ONLY)

# Debian has neither Trino nor MinIO. Snowflake's emulator needs older libraries than abtest does.
$(PROGRAMS)/.installed: | $(BIN)/python
	@command -v micromamba || { echo "Install micromamba: Trino and MinIO come from conda-forge."; exit 1; }
	rm -rf $(PROGRAMS)
	micromamba create -q -y -p $(abspath $(PROGRAMS)) -c conda-forge trino-server=434 minio-server
	$(PYTHON) -m venv $(PROGRAMS)/emulators
	$(PROGRAMS)/emulators/bin/pip install -q "fakesnow[server]==0.12.1" "snowflake-connector-python<5"
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

EXTRAS_dev := [dev]
EXTRAS_engines := [dev-engines]

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".$(EXTRAS_$*)"
	touch $@
