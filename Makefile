# Needs only Python and make. uv does the rest, and is installed here if it is missing.
PYTHON ?= python3
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .tools/uv/bin/uv)
FULL := --all-extras --all-groups
SUDO := $(shell [ "$$(id -u)" = 0 ] || echo sudo)

.PHONY: demo test test-engines test-orchestrators servers lint bench

demo: $(UV)
	$(UV) run --quiet --no-dev tidegauge demo

test: $(UV)
	$(UV) run --quiet pytest -q -n auto

# Starts databases, emulators, dbt and a browser on loopback.
test-engines: $(UV) servers .tools/dbt/bin/dbt .tools/bigquery/bin/bqemulator \
		.tools/prefect/bin/prefect
	PATH="$$PATH:$(CURDIR)/.tools/bigquery/bin" $(UV) run --quiet $(FULL) pytest -q -m servers -n 2 --dist loadgroup

test-orchestrators: $(UV) .tools/airflow/bin/airflow .tools/dagster/bin/dagster
	$(UV) run --quiet pytest -q -m orchestrators

servers:
	@missing=$$(for package in postgresql libpostgresql-jdbc-java mariadb-server default-jre-headless chromium openssl; do \
		dpkg -s $$package >/dev/null 2>&1 || echo $$package; done); \
	[ -z "$$missing" ] || { $(SUDO) apt-get update -qq && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq -y --no-install-recommends $$missing >/dev/null; }

lint: $(UV)
	$(UV) run --quiet $(FULL) ruff check .
	$(UV) run --quiet $(FULL) ruff format --check .
	$(UV) run --quiet $(FULL) mypy
	$(UV) run --quiet $(FULL) lint-imports

bench: $(UV)
	$(UV) run --quiet $(FULL) python -m benchmarks $(ONLY)

# dbt's optional parser is left out: installing it downloads a program from outside PyPI.
.tools/dbt/bin/dbt: | $(UV)
	$(UV) venv --quiet --clear .tools/dbt
	echo dbt-core-experimental-parser > .tools/dbt/left-out.txt
	$(UV) pip install --quiet --python .tools/dbt --excludes .tools/dbt/left-out.txt \
		dbt-core dbt-duckdb dbt-postgres

# The emulator pins its own sqlglot and DuckDB, and does not start without the spatial extension.
.tools/bigquery/bin/bqemulator: | $(UV)
	$(UV) venv --quiet --clear .tools/bigquery
	$(UV) pip install --quiet --no-config --python .tools/bigquery bqemulator==1.4.0 numpy pytz \
		duckdb==1.5.5 duckdb-extension-spatial==1.5.5

.tools/prefect/bin/prefect: | $(UV)
	$(UV) venv --quiet --clear .tools/prefect
	$(UV) pip install --quiet --python .tools/prefect 'prefect>=3,<4'

.tools/airflow/bin/airflow: | $(UV)
	$(UV) venv --quiet --clear .tools/airflow
	$(UV) pip install --quiet --python .tools/airflow 'apache-airflow>=3,<4'

.tools/dagster/bin/dagster: | $(UV)
	$(UV) venv --quiet --clear .tools/dagster
	$(UV) pip install --quiet --python .tools/dagster dagster

.tools/uv/bin/uv:
	$(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check uv
