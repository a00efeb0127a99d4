# Each target installs what it needs on Debian 12 and 13. See docs/install.md.

WEIR = target/release/weir
VENV = .venv/bin
DEMO = out/demo
RELEASE = 36681f9

.PHONY: build demo test test-scaling test-upgrade test-kubernetes test-vm test-debian13 check-arm64
.PHONY: lint package profile fuzz bench-tools clean
.NOTPARALLEL:

build:
	deploy/install-tools build
	cargo build --release --locked --package weir

demo: build
	deploy/install-tools lab
	rm -rf $(DEMO) && mkdir -p $(DEMO)
	$(WEIR) gen --demo -o $(DEMO)/demo.pcap --demo-rules $(DEMO)/demo.rules
	$(WEIR) lab --sensors 2 -r $(DEMO)/demo.pcap -S $(DEMO)/demo.rules -l $(DEMO)
	@echo; echo "The first alerts of $(DEMO)/fast.log:"; head -n 12 $(DEMO)/fast.log

# The release build ends on one core, so the Rust tests are built and run beside it.
test: .venv/lint
	deploy/install-tools build lint lab test
	command -v suricata8 || [ ! -d ../shared/verify ] || $$([ $$(id -u) = 0 ] || echo sudo) ../shared/verify/install-suricata8
	cargo fetch --locked
	$(MAKE) build & building=$$!; $(MAKE) lint && cargo test --workspace --locked; status=$$?; wait $$building && exit $$status
	$(VENV)/pytest --numprocesses=2 --dist=loadfile

test-scaling: build .venv/lint
	deploy/install-tools lab test
	RUNS=20 $(VENV)/pytest tests/test_scaling.py

test-upgrade: build .venv/lint out/$(RELEASE)/weir
	deploy/install-tools lab test
	RELEASE=out/$(RELEASE)/weir $(VENV)/pytest tests/upgrade.py

# Needs root. With WEIR=PATH it tests that binary, and builds none.
test-kubernetes: $(if $(filter file,$(origin WEIR)),build) .venv/lint
	deploy/install-tools helm kubernetes
	WEIR=$(WEIR) $(VENV)/pytest --exitfirst --verbose tests/kubernetes.py

# These three need root. With WEIR=PATH, test-vm tests that binary and builds none.
test-vm: $(if $(filter file,$(origin WEIR)),build) .venv/lint
	deploy/install-tools package vm
	WEIR=$(WEIR) $(VENV)/pytest --exitfirst --capture=no --verbose tests/vm.py

test-debian13:
	deploy/install-tools root
	tests/in-debian13 make demo

check-arm64:
	deploy/install-tools root
	tests/in-debian13 tests/check-arm64

# Outside this folder, where Cargo would take it for part of this workspace.
out/$(RELEASE)/weir:
	deploy/install-tools build
	source=$$(mktemp -d) && trap 'rm -rf "$$source"' EXIT && git archive $(RELEASE) | tar -x -C "$$source" && \
	    (cd "$$source" && cargo build --release --locked) && install -D "$$source/$(WEIR)" $@

lint: .venv/lint
	deploy/install-tools build lint
	cargo fmt --all --check
	rustfmt --check --edition 2024 sensor/app/src/protocols/*/mod.rs   # a macro hides them from cargo fmt
	cargo clippy --workspace --all-targets --features weir-fuzz/targets --locked -- -D warnings
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy

package: build
	deploy/install-tools package
	deploy/debian/build $(WEIR) dist

# Renews the profile that guides release builds, for this source and this compiler.
profile:
	deploy/install-tools build lab profile
	WEIR_INSTRUMENT=1 cargo build --release --locked --package weir --target-dir target/instrumented
	WEIR=target/instrumented/release/weir python3 -m bench.train
	cargo clean --release
	$(MAKE) build

fuzz: build .venv/bench
	$(VENV)/python -m fuzz

bench-tools: build .venv/bench
	deploy/install-tools lab bench

clean:
	rm -rf target .venv out dist

# .venv/GROUP records that a dependency group of pyproject.toml is installed.
.venv/lint .venv/bench: pyproject.toml
	deploy/install-tools python
	python3 -m venv .venv
	$(VENV)/pip install --quiet 'pip>=25.1'
	$(VENV)/pip install --quiet --group $(@F)
	touch $@
