PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)
# Paths stay relative, so that the checkout directory may have spaces in its name.
RUN := $(VENV)/bin
UV ?= $(if $(shell command -v uv),uv,.uv/bin/uv)
PYTHON_VERSION := $(shell cat .python-version)
# TORCH=cpu selects PyTorch's CPU build. The environment keeps the value; TORCH=pypi restores the default.
INSTALLED_TORCH := $(or $(shell cat $(VENV)/torch-build 2>/dev/null),pypi)
TORCH ?= $(INSTALLED_TORCH)
INSTALL := $(UV) pip install --quiet --compile-bytecode $(if $(filter-out pypi,$(TORCH)),--torch-backend $(TORCH))

.PHONY: run refresh test test-cluster lint docs lock bench bench-accuracy template

run: $(VENV)/.core  ## Install, restore data/, run the pipeline, and print a summary
	@if [ ! -e data ] && $(RUN)/dvc remote default >/dev/null 2>&1; then $(RUN)/dvc pull data.dvc; fi
	@if [ -z "$$(ls data 2>/dev/null)" ]; then $(RUN)/oilcast data starter; fi
	@$(RUN)/dvc repro
	@echo && $(RUN)/oilcast summary

refresh: $(VENV)/.core  ## Download today's data, then run
	$(RUN)/oilcast data fetch
	@$(MAKE) --no-print-directory run

test: $(VENV)/.dev
	$(RUN)/pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

test-cluster: $(VENV)/.dev $(VENV)/.team  ## Ray nodes, MLflow, PostgreSQL and S3, on loopback
	$(RUN)/pytest -q -m cluster tests/cluster $(ARGS)

lint: $(VENV)/.dev
	$(RUN)/ruff check .
	$(RUN)/ruff format --check .
	$(RUN)/ty check --python $(VENV)
	$(RUN)/lint-imports --no-cache

# The site keeps the repository's layout, so that one link works in both.
docs: $(VENV)/.dev  ## Regenerate the page of commands, and build the manual as a site in build/site
	$(RUN)/python -m tools.commands_page
	rm -rf build/manual && mkdir -p build/manual
	cp -R README.md CHANGELOG.md CONTRIBUTING.md LICENSE docs build/manual
	$(RUN)/zensical build --clean --strict

bench: $(VENV)/.core .venv-peers/.installed  ## Speed beside the peers, on the prices in DATA
	$(RUN)/python -m benchmarks.speed --data "$(or $(DATA),data)" $(ARGS)

bench-accuracy: $(VENV)/.chronos .venv-peers/.installed  ## The ensemble and the other models, on the prices in DATA
	$(RUN)/python -m benchmarks.accuracy --data "$(or $(DATA),data)" $(ARGS)

lock: | $(filter .uv/%,$(UV))  ## Pin every extra's libraries; ARGS=--upgrade moves them to their latest releases
	$(UV) pip compile --quiet --all-extras --no-header --no-annotate --python-version $(PYTHON_VERSION) \
		--output-file constraints.txt $(ARGS) pyproject.toml
	@# Each build of PyTorch pins its own GPU libraries, and those of PyPI's build conflict with the others'.
	@grep -vE '^(cuda-|nvidia-|triton==)' constraints.txt > constraints.tmp && mv constraints.tmp constraints.txt

template:  ## Copy the workspace template from the package into this checkout
	$(RUN)/python -c "from oilcast.workspace.init import write_template; write_template('.')"

# Outside the checkout, because pyenv's python3 fails where .python-version names a version that it lacks.
.uv/bin/uv:
	@echo "Installing uv into .uv" >&2
	@target="$$PWD/.uv" && cd / && if $(PYTHON) -m venv "$$target" >/dev/null 2>&1; \
		then "$$target/bin/python" -m pip install --quiet uv; \
		else $(PYTHON) -m pip install --quiet --upgrade --target "$$target" uv; fi

INSTALLED_VERSION := $(shell $(RUN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)
ifneq ($(INSTALLED_VERSION) $(INSTALLED_TORCH),$(PYTHON_VERSION) $(TORCH))
.PHONY: $(VENV)/pyvenv.cfg
endif
$(VENV)/pyvenv.cfg: | $(filter .uv/%,$(UV))
	$(UV) venv --quiet --clear --seed --python $(PYTHON_VERSION) $(VENV)
	@echo $(TORCH) > $(VENV)/torch-build

$(VENV)/.core: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg | $(filter .uv/%,$(UV))
	@echo "Installing into $(VENV); the first time takes a few minutes" >&2
	@$(INSTALL) --python $(RUN)/python --constraint constraints.txt --editable .
	@touch $@

# An extra: dev, team or chronos.
$(VENV)/.%: pyproject.toml constraints.txt $(VENV)/pyvenv.cfg | $(filter .uv/%,$(UV))
	@echo "Installing the $* extra into $(VENV)" >&2
	@$(INSTALL) --python $(RUN)/python --constraint constraints.txt --editable '.[$*]'
	@touch $@ $(VENV)/.core

.venv-peers/.installed: benchmarks/peers/requirements.txt .python-version | $(filter .uv/%,$(UV))
	@echo "Installing the peers into .venv-peers" >&2
	$(UV) venv --quiet --clear --python $(PYTHON_VERSION) .venv-peers
	@$(INSTALL) --python .venv-peers/bin/python --requirement $<
	@touch $@
