PYTHON ?= python3
VENV ?= .venv
PACKAGES ?= kubernetes protobuf javaproperties
# Where e2e/install-tools.sh puts the programs from conda-forge.
export TOOLS ?= $(HOME)/.cache/kubernetes-workloads/tools
export PATH := $(PATH):$(TOOLS)/bin

BIN := $(VENV)/bin
BENCH_ETCD := $(TOOLS)/etcd-3.6
DEMO := $(BIN)/python contents/pods-resource-model.py --pods-file examples/pods.json --output table

# The shell programs, each as the files that contents/exec/script.py joins for it.
SCRIPTS := prelude,notes,stop,run prelude,notes,stop,visit prelude,one-off prelude,probe paths,receive paths,send

.PHONY: demo test lint e2e bench zip bundle wheel clean

demo: $(VENV)/runtime
	@echo 'Every container, saved mid-rollout. Index 1 is the best place to run a job:'; echo
	@$(DEMO)
	@echo; echo 'What a job with the filter "run_once: true" runs on:'; echo
	@$(DEMO) --filter 'run_once: true'
	@echo; echo 'One node per workload, under a name that outlives its pods:'; echo
	@$(DEMO) --one-per-workload --main-container-only \
		--nodename-format '$${default:namespace}-$${default:workload}'

test: $(VENV)/development
	$(BIN)/pytest -q -n 3 $(ARGS)

lint: $(VENV)/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	shellcheck .ci/run e2e/*.sh bench/*.sh
	for each in $(SCRIPTS); do bash -c "cat contents/exec/{$$each}.sh" | shellcheck -s sh - || exit; done
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy contents tools bench
	cd contents && $(abspath $(BIN))/mypy --strict --explicit-package-bases --cache-dir /dev/null *-*.py

e2e: $(VENV)/development
	$(BIN)/pytest -v -n 7 --dist loadgroup --timeout 900 e2e $(if $(E2E_KUBECONFIG),-m 'not own_clusters') $(ARGS)

bench: $(VENV)/runtime $(BENCH_ETCD)/etcd
	PATH="$(BENCH_ETCD):$$PATH" $(BIN)/python -m bench $(ARGS)

zip:
	$(PYTHON) tools/build_zip.py

bundle: $(VENV)/runtime
	$(BIN)/python tools/build_zip.py --bundle $(PIP_OPTIONS)

wheel: $(VENV)/runtime
	$(BIN)/pip wheel -q --disable-pip-version-check --no-deps --wheel-dir build .

clean:
	rm -rf build .gradle *.egg-info

$(BENCH_ETCD)/etcd:
	bench/install-etcd.sh $(BENCH_ETCD)

$(VENV)/runtime:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 10) and "Python 3.10 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --disable-pip-version-check --no-compile $(PACKAGES)
	@touch $@

$(VENV)/development: $(VENV)/runtime requirements-dev.txt
	$(BIN)/pip install -q --disable-pip-version-check --no-compile $(PACKAGES) -r requirements-dev.txt
	@touch $@
