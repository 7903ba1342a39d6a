PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: setup demo demo-slurm test slurm kubernetes sshd browser hosts postgresql soak quick check check-release fuzz simulate bench bench-plan bench-serving bench-usage bench-slurm bench-repair bench-cluster bench-console bench-kubernetes bench-scale

setup: .venv/.product

demo: .venv/.product
	$(BIN)/gpupool demo

demo-slurm: slurm
	$(BIN)/python -m tests.support.slurm -- $(BIN)/gpupool demo --slurm

# Half of the time goes in waiting, so two cores keep four files going. Stale bytecode slows every process.
test: .venv/.programs slurm kubernetes sshd browser hosts postgresql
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

postgresql: .venv/.dev
	-$(BIN)/python -m tests.support.postgresql

# For example: make soak SOAK="--minutes 3 --seed 7"
soak: slurm postgresql
	$(BIN)/python -m tests.soak $(SOAK)
	$(BIN)/pytest tests/soak/forgetful_slurm.py tests/soak/restored_on_slurm.py

quick: .venv/.dev
	$(BIN)/pytest -m "not slow"

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs outside the checkout, from a wheel, from the last commit and at the lowest versions, and runs the demo.
check-release: .venv/.dev
	$(BIN)/python -m tests.release.installs

fuzz: .venv/.fuzz
	nice -n 15 $(BIN)/python -m tests.fuzz.api local --max-examples 200
	nice -n 15 $(BIN)/python -m tests.fuzz.api slurm --max-examples 200
	$(BIN)/python -m tests.fuzz.parsers --seconds 60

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

bench-scale: slurm
	$(BIN)/python -m benchmarks.scale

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

.venv/.fuzz: .venv/.dev
	$(INSTALL) ".[fuzz]"
	touch $@

.venv/.programs: .venv/.dev
	$(INSTALL) ".[programs]"
	touch $@
