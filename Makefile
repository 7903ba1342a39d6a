PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: setup demo demo-slurm test slurm kubernetes sshd browser hosts quick check simulate bench bench-plan bench-serving bench-usage bench-slurm bench-repair bench-cluster bench-console bench-kubernetes

setup: .venv/.product

demo: .venv/.product
	$(BIN)/gpupool demo

demo-slurm: slurm
	$(BIN)/python -m tests.support.slurm -- $(BIN)/gpupool demo --slurm

# Half of the time goes in waiting, so two cores keep four files going. Stale bytecode slows every process.
test: .venv/.programs slurm kubernetes sshd browser hosts
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest --numprocesses 4 --dist loadfile

# Where this fails, the tests that need Slurm say so themselves.
slurm: .venv/.dev
	-$(BIN)/python -m tests.support.slurm install

kubernetes: .venv/.programs
	-$(BIN)/python -m tests.support.kubernetes install

sshd: .venv/.dev
	-$(BIN)/python -m tests.support.sshd

browser: .venv/.dev
	-$(BIN)/python -m tests.support.browser
	-$(BIN)/python -m tests.support.identity_provider

hosts: .venv/.dev
	-$(BIN)/python -m tests.support.hosts install

quick: .venv/.dev
	$(BIN)/pytest -m "not slow"

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

SEEDS ?= 0 9999
simulate: .venv/.dev
	$(BIN)/python -m tests.simulation $(SEEDS)

bench: .venv/.dev
	$(BIN)/python -m benchmarks.speed

bench-plan: slurm
	$(BIN)/python -m benchmarks.planner
	$(BIN)/python -m benchmarks.fidelity

bench-serving: .venv/.dev
	$(BIN)/python -m benchmarks.gateway
	$(BIN)/python -m benchmarks.serving

bench-usage: .venv/.dev
	$(BIN)/python -m benchmarks.files
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.agent
	$(BIN)/python -m benchmarks.top

bench-slurm: slurm
	$(BIN)/python -m benchmarks.slurm

bench-kubernetes: kubernetes
	$(BIN)/python -m benchmarks.kubernetes

bench-repair: slurm
	$(BIN)/python -m benchmarks.repair

bench-console: browser
	$(BIN)/python -m benchmarks.console

bench-cluster: hosts
	$(BIN)/python -m benchmarks.cluster

$(BIN)/pip:
	sh scripts/create-venv.sh $(PYTHON) .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	$(BIN)/python -m compileall -q src
	touch $@

# Compiling the cloud SDKs would take minutes, and little of them is used.
.venv/.dev: .venv/.product
	$(INSTALL) ".[dev,kubernetes,mcp,postgresql]"
	$(INSTALL) ".[aws,azure,digitalocean,gcp,nebius,oci]" --no-compile
	touch $@

.venv/.programs: .venv/.dev
	$(INSTALL) ".[programs]"
	touch $@
