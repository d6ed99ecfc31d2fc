# Every target installs what it needs under $(CACHE), outside the checkout.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/keyjoin
JOBS ?= $(shell nproc)

# PostgreSQL will not run as root, and the user that it runs as instead cannot read root's home.
SERVERS_CACHE ?= $(if $(filter 0,$(shell id -u)),/var/cache/keyjoin,$(CACHE))

cached = $(or $(2),$(CACHE))/$(basename $(1))-$(shell sha256sum env/$(1) | cut -c1-12)
BUILD_ENV := $(call cached,build.yml)
SERVERS_ENV := $(call cached,servers.yml,$(SERVERS_CACHE))
LINT_ENV := $(call cached,lint.yml)
DUCKDB_HEADERS := $(call cached,duckdb-headers.txt)

IN_BUILD_ENV := PATH="$(BUILD_ENV)/bin:$$PATH" CCACHE_DIR="$(CACHE)/ccache" CCACHE_BASEDIR="$(CURDIR)" \
	CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
PYTHON := PYTHONDONTWRITEBYTECODE=1 KEYJOIN_SERVERS="$(SERVERS_ENV)" KEYJOIN_CACHE="$(CACHE)" "$(BUILD_ENV)/bin/python"
LINT := "$(LINT_ENV)/bin/python" scripts/lint.py --build-env "$(BUILD_ENV)" --duckdb "$(DUCKDB_HEADERS)" \
	--cache "$(CACHE)/lint-results" --jobs $(JOBS)

.PHONY: build build-all demo test lint format bench docs clean build-env servers-env lint-env configure

build: configure
	@$(IN_BUILD_ENV) cmake --build build --parallel $(JOBS) --target keyjoin keyjoin_loadable

build-all: configure
	@$(IN_BUILD_ENV) cmake --build build --parallel $(JOBS)

demo: build
	@PYTHON="$(BUILD_ENV)/bin/python" examples/demo.sh

test: build-all servers-env
	$(PYTHON) -m pytest $(PYTEST_ARGS)

bench: build-all servers-env
	$(PYTHON) -m bench $(BENCH_ARGS)

lint: build-env lint-env
	$(LINT)

format: build-env lint-env
	$(LINT) --format

docs: build
	$(PYTHON) scripts/generate_error_docs.py > docs/errors.md

clean:
	rm -rf build

# A build folder that was configured for another environment would keep using it.
configure: build-env
	@[ -e build/build.ninja ] && [ "$$(cat build/environment 2>/dev/null)" = "$(BUILD_ENV) $(DUCKDB_HEADERS)" ] || { \
		$(IN_BUILD_ENV) cmake --fresh --log-level=WARNING -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
			-DCMAKE_CXX_COMPILER="$$(echo "$(BUILD_ENV)"/bin/*-conda-linux-gnu-g++)" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
			-DCMAKE_LINKER_TYPE=MOLD -DCMAKE_PREFIX_PATH="$(BUILD_ENV)" -DDUCKDB_HEADERS="$(DUCKDB_HEADERS)" && \
		echo "$(BUILD_ENV) $(DUCKDB_HEADERS)" > build/environment; }

build-env:
	@scripts/ensure_env.sh env/build.yml "$(BUILD_ENV)"
	@scripts/fetch_duckdb_headers.sh "$(BUILD_ENV)/bin/python" env/duckdb-headers.txt "$(DUCKDB_HEADERS)"

servers-env:
	@scripts/ensure_env.sh env/servers.yml "$(SERVERS_ENV)"

lint-env:
	@scripts/ensure_env.sh env/lint.yml "$(LINT_ENV)"
