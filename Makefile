# Every target sets up what it needs, in .venv. Needs Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo wheel test lint bench sweep man clean
.NOTPARALLEL:
.PRECIOUS: $(VENV)/.with-%

demo: $(VENV)/.installed
	@mkdir -p build
	$(BIN)/vqdesign design sample_data/colours.csv -k 16 --epsilon 0.05
	$(BIN)/vqdesign design sample_data/blocks.h5 -k 256 -o build/blocks-codebook.h5

# A wheel in dist/ that holds the machine code of every kernel, for AVX2 and AVX-512.
wheel: $(VENV)/.installed
	$(BIN)/python .ci/build-wheel dist

# CPU=avx2 or CPU=generic runs the tests as on that processor.
test: $(VENV)/.with-test
	$(if $(CPU),.ci/as-processor $(CPU) )$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

bench: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.design $(ARGS)

sweep: $(VENV)/.with-bench
	$(BIN)/python -m benchmarks.sweep $(ARGS)

man: $(VENV)/.with-sklearn
	$(BIN)/python -m man.generate
	$(BIN)/python -m man.reference

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"vqdesign needs Python 3.11 or later; name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.with-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@ $(VENV)/.installed
