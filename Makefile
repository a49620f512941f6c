# Each target builds the environment that it needs. Only Python 3.11+ and make are assumed.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PACKAGES := -c "import site; print(site.getsitepackages()[0])"

.PHONY: demo docs test test-frameworks lint soak bench bench-gpu peers clean

demo: $(VENV)/.demo
	$(BIN)/feedline demo $(if $(DATA),"$(DATA)")

test: lint docs
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=build/bounds-checked $(BIN)/pytest --numprocesses 2 --dist loadfile -m kernels

docs: $(VENV)/.test
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/manual

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/.test
	FEEDLINE_SOAK_SECONDS=600 $(BIN)/pytest tests/stress/test_soak.py -s --timeout 900

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks $(ROWS)

bench-gpu: $(VENV)/.test
	benchmarks/install_peers.sh gpu
	$(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks gpu $(ROWS)

peers:
	benchmarks/install_peers.sh

clean:
	rm -rf build .venv .venv-*

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@

# pip compiles nothing below, so Python must keep the bytecode of the few modules that are imported.
unexport PYTHONDONTWRITEBYTECODE

# Frameworks whose pins conflict are tested in environments of their own.
# The arguments are NAME, what pip installs in .venv-NAME, and pytest's arguments. `make test-NAME` runs one.
# With a fourth, it sees the packages of .venv behind its own, which spares a second copy of PyTorch.
define environment
.PHONY: test-$1
test-frameworks: test-$1
test-$1: .venv-$1/.installed
	.venv-$1/bin/python -m pytest --require-imports $3
.venv-$1/.installed: pyproject.toml Makefile $(if $4,| $(VENV)/.test)
	$(PYTHON) -m venv .venv-$1
	$(if $4,$(BIN)/python $(PACKAGES) > $$$$(.venv-$1/bin/python $(PACKAGES))/borrowed.pth)
	.venv-$1/bin/pip install --quiet --no-compile pytest pytest-timeout $2 --editable .
	touch $$@
endef

FRAMEWORK_TESTS := tests/frameworks tests/examples/test_recipes.py
$(eval $(call environment,arrays,jax paddlepaddle tensorflow-cpu,$(FRAMEWORK_TESTS) -k "jax or paddle or tensorflow"))
$(eval $(call environment,mindspore,--editable ".[mindspore]",$(FRAMEWORK_TESTS) -k "mindspore"))

# The lowest version of each dependency that pyproject.toml allows.
LOWEST := $(shell sed -n '/^dependencies/,/^]/s/.*"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml)
$(eval $(call environment,lowest,$(LOWEST),tests/release tests/fields/test_new_kind.py tests/test_lowest.py -k "not docs"))

# The pytest plugins of borrowed packages may not match the versions that hide them. Nor may the borrowed
# transformers match the Hub client that Flower Datasets wants, so it is named too.
CLUSTER_TESTS := tests/loader/distributed/test_engines.py tests/torch/test_trainers.py tests/partition/test_flower_datasets.py
CLUSTER_TESTS += tests/examples/test_documents.py tests/examples/test_flower_quickstart.py
CLUSTER_TESTS += tests/engine/cuda/test_receivers.py -k "not paddle"
CLUSTER_TESTS += --disable-plugin-autoload -p timeout
$(eval $(call environment,cluster,accelerate "flwr[simulation]" flwr-datasets jax lightning "ray[train]" transformers "huggingface-hub<2",$(CLUSTER_TESTS),borrow))
